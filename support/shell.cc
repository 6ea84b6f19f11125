#include "support/shell.h"

#include <fcntl.h>
#include <llvm/ADT/ScopeExit.h>
#include <llvm/ADT/StringRef.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <system_error>
#include <utility>
#include <vector>

#include "support/interrupts.h"
#include "support/make_error.h"

namespace tenon {
namespace {

constexpr int kSignalled = 128;
constexpr size_t kMaxPrinted = size_t{64} << 10;
constexpr int kPollMilliseconds = 20;

Error CannotRun(int code) {
  return Unavailable("cannot run /bin/sh: {}", std::generic_category().message(code));
}

// An argument of the script, spelt so that it is one word inside either kind of quotes too.
std::string Argument(int number, char quote) {
  if (quote == '"') return Format("${{{}}}", number);
  return quote == '\'' ? Format(R"('"${}"')", number) : Format(R"("${}")", number);
}

std::string Script(std::string_view command, bool has_output) {
  std::string script;
  // The open quote, or 0: of the command, and then of each parenthesis that is open within it.
  std::vector<char> quotes = {0};
  for (size_t i = 0; i < command.size(); ++i) {
    char& quote = quotes.back();
    const bool is_input = command.substr(i).starts_with(kInputPlaceholder);
    if (is_input || (has_output && command.substr(i).starts_with(kOutputPlaceholder))) {
      script += Argument(is_input ? 1 : 2, quote);
      i = command.find('}', i);
      continue;
    }
    const char c = command[i];
    script += c;
    if (c == '\\' && quote != '\'' && i + 1 < command.size()) {
      script += command[++i];
    } else if (c == quote) {
      quote = 0;
    } else if (!quote && (c == '"' || c == '\'')) {
      quote = c;
    } else if (c == '(' && (!quote || (quote == '"' && command[i - 1] == '$'))) {
      quotes.push_back(0);
    } else if (c == ')' && !quote && quotes.size() > 1) {
      quotes.pop_back();
    }
  }
  if (command.find(kInputPlaceholder) != std::string_view::npos) return script;
  return llvm::StringRef(script).rtrim().str() + R"( "$1")";
}

class Pipe {
 public:
  Pipe() {
    if (pipe2(ends_.data(), O_CLOEXEC) != 0) throw CannotRun(errno);
  }
  Pipe(const Pipe&) = delete;
  Pipe& operator=(const Pipe&) = delete;
  ~Pipe() {
    for (const int end : ends_) close(end);
  }

  int reader() const { return ends_[0]; }
  int writer() const { return ends_[1]; }

 private:
  std::array<int, 2> ends_ = {};
};

// A shell, which is killed if it still runs when the object goes.
class Process {
 public:
  // A descriptor of -1 is /dev/null. A `group` of 0 is a new one, with the id of this process.
  Process(std::vector<std::string> arguments, int input, int output, pid_t group) {
    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
      if (const int from = stream == STDIN_FILENO ? input : output; from >= 0) {
        posix_spawn_file_actions_adddup2(&files, from, stream);
      } else {
        posix_spawn_file_actions_addopen(&files, stream, "/dev/null", O_RDWR, 0);
      }
    }
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    sigset_t all;
    sigfillset(&all);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setpgroup(&attributes, group);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGDEF);
    std::vector<char*> argv;
    for (std::string& argument : arguments) argv.push_back(argument.data());
    argv.push_back(nullptr);
    const int code = posix_spawn(&id_, "/bin/sh", &files, &attributes, argv.data(), environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&files);
    if (code != 0) throw CannotRun(code);
  }
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process() {
    if (ended_) return;
    kill(id_, SIGKILL);
    while (waitpid(id_, nullptr, 0) < 0 && errno == EINTR) continue;
  }

  pid_t id() const { return id_; }

  // Does not wait.
  bool HasEnded(int& status) {
    int raw = 0;
    const pid_t found = waitpid(id_, &raw, WNOHANG);
    ended_ = found != 0;
    if (found < 0) throw CannotRun(errno);
    if (ended_) status = WIFEXITED(raw) ? WEXITSTATUS(raw) : kSignalled + WTERMSIG(raw);
    return ended_;
  }

 private:
  pid_t id_ = 0;
  bool ended_ = false;
};

// One read takes all that a pipe holds.
void ReadSome(const Pipe& pipe, int milliseconds, std::string& text) {
  pollfd ready = {.fd = pipe.reader(), .events = POLLIN, .revents = 0};
  if (poll(&ready, 1, milliseconds) <= 0) return;
  std::string bytes(kMaxPrinted, '\0');
  if (const ssize_t size = read(pipe.reader(), bytes.data(), bytes.size()); size > 0)
    text.append(bytes, 0, size);
  if (text.size() > kMaxPrinted) text.erase(0, text.size() - kMaxPrinted);
}

}  // namespace

std::string ShellResult::Ending() const {
  return status > kSignalled && status < kSignalled + NSIG
             ? Format("dies of signal {}", status - kSignalled)
             : Format("exits with {}", status);
}

ShellResult RunShell(const std::string& command, const std::string& input,
                     const std::string& output, int64_t seconds) {
  using Clock = std::chrono::steady_clock;
  // The command has a process group of its own, which a terminal's Ctrl-C does not reach. So a
  // guard leads that group, and kills it if this process dies and thereby closes the lifeline.
  const Pipe lifeline, printed;
  const Process guard({"sh", "-c", "read _; kill -KILL 0"}, lifeline.reader(), -1, 0);
  // If the command is tenon's own, a search would leave a reproducer for each of its runs.
  const std::string script =
      "export TENON_CRASH_DIR=/dev/null; " + Script(command, !output.empty());
  std::vector<std::string> arguments = {"sh", "-c", script, "sh", input};
  if (!output.empty()) arguments.push_back(output);
  Process shell(std::move(arguments), -1, printed.writer(), guard.id());
  const auto kill_all = [&] { kill(-guard.id(), SIGKILL); };
  llvm::scope_exit on_throw(kill_all);

  const Clock::time_point deadline = Clock::now() + std::chrono::seconds(seconds);
  ShellResult result;
  // Most commands of a search are short, so the first waits are too.
  for (int wait = 1; !shell.HasEnded(result.status); wait = std::min(wait + 1, kPollMilliseconds)) {
    if (seconds > 0 && Clock::now() > deadline) {
      result.timed_out = true;
      kill_all();
    }
    ReadSome(printed, wait, result.printed);
    ThrowIfInterrupted();
  }
  on_throw.release();
  ReadSome(printed, 0, result.printed);
  return result;
}

}  // namespace tenon
