// doctest's main, which under Bazel also writes one JUnit entry per test case.
#define DOCTEST_CONFIG_IMPLEMENT
#include <doctest/doctest.h>

#include <cstdlib>
#include <fstream>

namespace {

// doctest's own JUnit reporter would replace the console's, and leaves out skipped cases.
class JUnitListener : public doctest::IReporter {
 public:
  explicit JUnitListener(const doctest::ContextOptions& /*options*/) {
    if (const char* path = std::getenv("XML_OUTPUT_FILE")) file_.open(path);
  }

  void test_run_start() override { file_ << "<testsuites><testsuite>\n"; }
  void test_run_end(const doctest::TestRunStats& /*stats*/) override {
    file_ << "</testsuite></testsuites>\n";
  }
  void test_case_start(const doctest::TestCaseData& test) override {
    file_ << "<testcase name='" << test.m_file << ':' << test.m_line << "'>";
  }
  void test_case_end(const doctest::CurrentTestCaseStats& stats) override {
    file_ << (stats.testCaseSuccess ? "" : "<failure/>") << "</testcase>\n";
  }
  void test_case_skipped(const doctest::TestCaseData& test) override {
    test_case_start(test);
    file_ << "<skipped/></testcase>\n";
  }

  void report_query(const doctest::QueryData& /*data*/) override {}
  void test_case_reenter(const doctest::TestCaseData& /*test*/) override {}
  void test_case_exception(const doctest::TestCaseException& /*exception*/) override {}
  void subcase_start(const doctest::SubcaseSignature& /*subcase*/) override {}
  void subcase_end() override {}
  void log_assert(const doctest::AssertData& /*data*/) override {}
  void log_message(const doctest::MessageData& /*data*/) override {}

 private:
  std::ofstream file_;
};

DOCTEST_REGISTER_LISTENER("junit_file", 1, JUnitListener);

}  // namespace

int main(int argc, char** argv) { return doctest::Context(argc, argv).run(); }
