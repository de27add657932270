#include "Gil.h"

#include <pthread.h>
#include <thread>

void qgemm::python::waitForThreadsAtExit() {
  // A forked child has none of the other threads.
  pthread_atfork(nullptr, nullptr, [] { threadsWithoutGil = 0; });
  // By now no thread can take the GIL, so the count only falls.
  Py_AtExit([] {
    while (threadsWithoutGil > 0)
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
  });
}
