// Reading the CPU quota, from a made-up /proc and /sys.

#include "Runtime/Core/Cores.h"

#include <filesystem>
#include <fstream>
#include <gtest/gtest.h>
#include <map>
#include <unistd.h>

static int64_t readQuota(const std::string &cgroups,
                         const std::map<std::string, std::string> &files) {
  std::filesystem::path root =
      testing::TempDir() + "qgemm-quota-" + std::to_string(getpid());
  auto write = [&](const std::string &name, const std::string &text) {
    std::filesystem::create_directories((root / name).parent_path());
    std::ofstream(root / name) << text << '\n';
  };
  write("proc/self/cgroup", cgroups);
  for (const auto &[name, text] : files)
    write("sys/fs/cgroup/" + name, text);
  int64_t cores = mlir::qgemm::runtime::readCpuQuota(root);
  std::filesystem::remove_all(root);
  return cores;
}

TEST(CpuQuota, IsRoundedUpToWholeCores) {
  EXPECT_EQ(readQuota("0::/", {{"cpu.max", "200000 100000"}}), 2);
  EXPECT_EQ(readQuota("0::/", {{"cpu.max", "250000 100000"}}), 3);
  EXPECT_EQ(readQuota("0::/", {{"cpu.max", "1000 100000"}}), 1);
}

TEST(CpuQuota, IsTheLeastAmongTheAncestors) {
  EXPECT_EQ(readQuota("0::/a/b/c", {{"a/b/c/cpu.max", "max 100000"},
                                    {"a/b/cpu.max", "800000 100000"},
                                    {"a/cpu.max", "400000 100000"},
                                    {"other/cpu.max", "100000 100000"}}),
            4);
}

TEST(CpuQuota, IsFoundInAContainerOfVersion1) {
  EXPECT_EQ(readQuota("3:cpuset:/\n2:cpu,cpuacct:/docker/1f\n0::/",
                      {{"cpu/cpu.cfs_quota_us", "150000"},
                       {"cpu/cpu.cfs_period_us", "50000"}}),
            3);
}

TEST(CpuQuota, MayBeAbsent) {
  EXPECT_EQ(readQuota("", {}), INT64_MAX);
  EXPECT_EQ(readQuota("0::/", {{"cpu.max", "max 100000"}}), INT64_MAX);
  EXPECT_EQ(readQuota("1:cpu:/", {{"cpu/cpu.cfs_quota_us", "-1"},
                                  {"cpu/cpu.cfs_period_us", "100000"}}),
            INT64_MAX);
}
