#pragma once

#include <functional>
#include <string>

namespace tenon {

// Runs `work`, and gives `listener` the path of each regular file that a job on this thread is
// about to read, as the job names it. A path may come several times. Defined in
// support/job_files.cc.
void WatchInputs(const std::function<void(const std::string&)>& listener,
                 const std::function<void()>& work);

}  // namespace tenon
