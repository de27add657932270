#include "Cores.h"

#include <algorithm>
#include <dlfcn.h>
#include <fstream>
#include <vector>

using namespace mlir::qgemm;

/// A function of the host's OpenMP runtime, or null if it has loaded none.
template <typename Function>
static Function *findOpenMp(const char *name) {
  return reinterpret_cast<Function *>(dlsym(RTLD_DEFAULT, name));
}

cpu_set_t runtime::undoOpenMpBinding(const cpu_set_t &affinity) {
  auto *isBinding = findOpenMp<int()>("omp_get_proc_bind");
  auto *countPlaces = findOpenMp<int()>("omp_get_num_places");
  auto *countCores = findOpenMp<int(int)>("omp_get_place_num_procs");
  auto *listCores = findOpenMp<void(int, int *)>("omp_get_place_proc_ids");
  if (!isBinding || !countPlaces || !countCores || !listCores || !isBinding())
    return affinity;

  cpu_set_t all = affinity;
  for (int place = 0; place < countPlaces(); ++place) {
    std::vector<int> ids(countCores(place));
    listCores(place, ids.data());
    cpu_set_t cores = {};
    for (int id : ids)
      CPU_SET(id, &cores);
    // Any other affinity is one that the user chose.
    if (place == 0 && !CPU_EQUAL(&cores, &affinity))
      return affinity;
    CPU_OR(&all, &all, &cores);
  }
  return all;
}

/// A cgroup without a quota has `max` in version 2, and -1 in version 1.
static int64_t readOwnQuota(const std::string &folder, bool isVersion2) {
  int64_t quota = 0, period = 0;
  if (isVersion2) {
    std::ifstream(folder + "/cpu.max") >> quota >> period;
  } else {
    std::ifstream(folder + "/cpu.cfs_quota_us") >> quota;
    std::ifstream(folder + "/cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? (quota - 1) / period + 1 : INT64_MAX;
}

int64_t runtime::readCpuQuota(const std::string &root) {
  int64_t cores = INT64_MAX;
  // Each line is `number:controllers:path`. Version 2 lists no controllers.
  std::ifstream lines(root + "/proc/self/cgroup");
  for (std::string number, controllers, path;
       std::getline(lines, number, ':') &&
       std::getline(lines, controllers, ':') && std::getline(lines, path);) {
    bool isVersion2 = controllers.empty();
    if (!isVersion2 &&
        ("," + controllers + ",").find(",cpu,") == std::string::npos)
      continue;
    // A container may see only the tail of its path: its own cgroup is then
    // mounted as the root, which is the last folder tried.
    std::string mount = root + "/sys/fs/cgroup" + (isVersion2 ? "" : "/cpu");
    for (path += '/'; path.find('/') != std::string::npos;) {
      path.resize(path.rfind('/'));
      cores = std::min(cores, readOwnQuota(mount + path, isVersion2));
    }
  }
  return cores;
}
