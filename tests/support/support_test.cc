#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <vector>

#include "support/files.h"
#include "support/interrupts.h"
#include "support/job_files.h"
#include "support/line_diff.h"
#include "support/logger.h"
#include "support/make_error.h"
#include "support/printable.h"
#include "support/text.h"
#include "tests/harness/harness.h"

namespace tenon::testing {
namespace {

TEST_CASE("an error shows its category, its place and its hint") {
  const Error error = NotFound("no input '{}'", "x").WithHint("Try 'y'.").At("model.onnx");
  CHECK(std::string(error.what()) == "(NotFound) model.onnx: no input 'x'\n  [Hint: Try 'y'.]");
  CHECK(std::string(External("lost").what()) == "(External) lost");
  CHECK(static_cast<int>(ErrorCategory::kExternal) == 12);
  CHECK_ERROR(TENON_CHECK(1 > 2), "(Fatal) expected 1 > 2");
}

TEST_CASE("a logger drops what is below its level, and can be switched off") {
  std::vector<std::string> seen;
  Logger logger;
  logger.SetSink([&](LogLevel, std::string_view message) { seen.emplace_back(message); });
  logger.Info("a");
  logger.Warn("b");
  logger.SetLevel(LogLevel::kOff);
  logger.Warn("c");
  CHECK(seen == std::vector<std::string>{"b"});
}

TEST_CASE("a file that is not committed leaves the earlier one whole") {
  const TempDir dir;
  WriteFile(dir / "100%.txt", "old");
  {
    AtomicFile file(dir / "100%.txt");
    file.Write("new");
  }
  CHECK(ReadTextFile(dir / "100%.txt") == "old");
  CHECK(dir.List() == std::vector<std::string>{"100%.txt"});
}

TEST_CASE("a temporary leaves the program's signal handlers as it found them") {
  const auto handler_of = [](int number) {
    struct sigaction action = {};
    sigaction(number, nullptr, &action);
    return action.sa_handler;
  };
  const auto hangup = std::signal(SIGHUP, SIG_IGN), terminate = std::signal(SIGTERM, SIG_DFL);
  const TempDir dir;
  {
    const Temporary folder([&] {
      CreateDirectories(dir / "a/b");
      return dir / "a";
    });
    WriteFile(dir / "a/b/c", "text");
    CHECK((handler_of(SIGHUP) == SIG_IGN && handler_of(SIGTERM) != SIG_DFL));
  }
  CHECK(dir.List().empty());
  CHECK((std::signal(SIGHUP, hangup) == SIG_IGN && std::signal(SIGTERM, terminate) == SIG_DFL));
}

TEST_CASE("an interrupt waits for a hold, and a child spares its parent's temporaries") {
  const TempDir dir;
  const auto make = [&](const char* name) {
    return Temporary([&] {
      WriteFile(dir / name, "");
      return dir / name;
    });
  };
  const Temporary parents = make("parent");
  const pid_t child = fork();
  if (child == 0) {
    std::signal(SIGTERM, SIG_DFL);
    const Temporary own = make("child");
    {
      const InterruptsHeld held;
      std::raise(SIGTERM);
      WriteFile(dir / "finished", "");
    }
    _exit(0);
  }
  int status = 0;
  waitpid(child, &status, 0);
  CHECK(WTERMSIG(status) == SIGTERM);
  CHECK(dir.List() == std::vector<std::string>{"finished", "parent"});
}

TEST_CASE("a job that reads a file again notices that it has changed") {
  const TempDir dir;
  WriteFile(dir / "a", "one");
  const auto files = std::make_shared<JobFiles>();
  files->AddInput(dir / "a");
  WriteFile(dir / "a", "other");
  const JobFiles::Scope scope(files);
  CHECK_ERROR(MapFile(dir / "a"), "has changed since this job read it");
}

TEST_CASE("control characters are spelt out, and broken UTF-8 is replaced") {
  CHECK(Printable("卷\n\x1B\xC2\x9B\xFF\xE5") == "卷\\x0A\\x1B\\xC2\\x9B\uFFFD\uFFFD");
  CHECK(PrintableLines("a\r\nb") == "a\\x0D\nb");
}

TEST_CASE("file errors have the category of their cause") {
  const TempDir dir;
  CHECK_ERROR(MapFile(dir / "none"), "(NotFound) cannot open");
  CHECK_ERROR(WriteFile(dir / "none/out", ""), "(NotFound) cannot write");
  CHECK_ERROR(WriteFile(dir.path(), ""), "(InvalidArgument) cannot write");
  CHECK_ERROR(WriteFile("/dev/full", "x"), "(ResourceExhausted)");
}

TEST_CASE("a byte order mark is not text") {
  const TempDir dir;
  WriteFile(dir / "a", "\xEF\xBB\xBF{}");
  CHECK(ReadTextFile(dir / "a") == "{}");
}

TEST_CASE("a name becomes one harmless path component") {
  CHECK(SafeFileName("../../etc") == "_.._.._etc");
  CHECK(SafeFileName("卷积") == "卷积");
  CHECK(SafeFileName(std::string(119, 'a') + "卷") == std::string(119, 'a'));
}

TEST_CASE("a diff shows changed lines in their context") {
  CHECK(LineDiff("a\nb\n", "a\nb\n") == "");
  CHECK(LineDiff("1\n2\n3\n4\n5\n", "1\n2\n3\nx\n5\n6\n") ==
        "  ...\n  2\n  3\n- 4\n+ x\n  5\n+ 6\n");
  CHECK(LineDiff("a\n", "") == "- a\n");
}

}  // namespace
}  // namespace tenon::testing
