// Compiles as C++17.
#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <string>
#include <unordered_set>
#include <vector>

#include "pass_manager/options.h"
#include "support/logger.h"

namespace tenon {

// One change to a list of IR passes, in a form that carries over to another list.
struct ListEdit {
  enum class Kind : std::uint8_t {
    kSet,
    kAppend,
    kInsertAt,
    kInsertBefore,
    kInsertAfter,
    kDelete,
    kDeleteAt,
    kConfigure,
    kDrawAfterEach
  };

  Kind kind = Kind::kSet;
  // What goes into the list. For kConfigure, one entry with the options.
  std::vector<PassEntry> entries = {};
  // The pass that it is made at.
  std::string pass = {};
  // Of an edit by index: how many passes of that name came earlier, the index itself, and whether
  // that counts a group as one.
  size_t occurrence = 0;
  size_t index = 0;
  bool top_level = false;
};

// The two lists of a job, with the methods of Paddle's PaddlePassBuilder. *IR passes* transform the
// graph; *analysis passes* are the stages around them.
//
// An index means one pass of AllPasses(), which may be inside a repeat group. As an argument, a
// group is spelt "repeat(a+b)". Names are checked when the job starts, before any pass runs. A name
// from Paddle's default lists stands for the matching pass here; one that has none is skipped with
// a warning.
class PassBuilder {
 public:
  explicit PassBuilder(const std::vector<std::string>& passes);

  void SetPasses(std::initializer_list<std::string> passes);
  void AppendPass(const std::string& pass);
  // The new pass gets index `idx`, which may be the list's size. It joins a group if both of its
  // neighbours are in that group. Throws OutOfRange.
  void InsertPass(size_t idx, const std::string& pass);
  // Throws OutOfRange.
  void DeletePass(size_t idx);
  // Every occurrence, inside groups too. Warns if there is none.
  void DeletePass(const std::string& pass);
  // Of its first occurrence; size_t(-1) if there is none.
  size_t GetPassIndex(const std::string& pass) const;
  void ClearPasses();
  // Follows each pass with graph_viz_pass, inside groups too, unless it already is.
  void TurnOnDebug();
  // One line "  - name" per pass.
  std::string DebugString() const;
  // In order, those inside groups too.
  const std::vector<std::string>& AllPasses() const { return names_; }
  // Every name that was given to DeletePass.
  const std::unordered_set<std::string>& GetAllDeletedPasses() const { return deleted_; }

  void AppendAnalysisPass(const std::string& pass);
  // Always ends with ir_graph_to_program_pass.
  std::vector<std::string> AnalysisPasses() const;

  // Beyond Paddle: entries with options or groups, and edits by neighbour.
  const std::vector<PassEntry>& entries() const { return entries_; }
  bool Lists(const std::string& pass) const;
  void SetEntries(const std::vector<PassEntry>& entries);
  void AppendEntry(const PassEntry& entry);
  void InsertEntry(size_t idx, const PassEntry& entry);
  // These count as a pipeline file does: an index into entries(), where a group is one.
  void InsertAtTopLevel(size_t idx, const PassEntry& entry);
  void DeleteAtTopLevel(size_t idx);
  // Beside the first occurrence of `pass`, inside its group if it is in one. Throws NotFound.
  void InsertBefore(const std::string& pass, const PassEntry& entry);
  void InsertAfter(const std::string& pass, const PassEntry& entry);
  // On every occurrence of `pass`. Throws NotFound.
  void SetOption(const std::string& pass, const std::string& option, const OptionValue& value);
  void SetAnalysisPasses(std::vector<std::string> passes);

  // Starts again from another default list and makes the same edits to it, so that changing the
  // target undoes nothing. An edit by index follows the pass that was there.
  void Rebase(std::vector<PassEntry> defaults);
  // The edits so far. Another builder that is given them follows any target as this one does.
  const std::vector<ListEdit>& edits() const { return edits_; }
  void Apply(ListEdit edit);

  // Where warnings go.
  Logger& logger() { return logger_; }
  const Logger& logger() const { return logger_; }

 private:
  void InsertAt(size_t idx, const PassEntry& entry, bool top_level);
  void DeleteAt(size_t idx, bool top_level);
  void ExpectListed(const std::string& pass) const;

  std::vector<PassEntry> entries_;
  std::vector<std::string> names_;
  std::vector<ListEdit> edits_;
  std::vector<std::string> analysis_passes_;
  std::unordered_set<std::string> deleted_;
  Logger logger_;
};

// The pass of that name, or the group that is spelt so, without options.
PassEntry ParsePassEntry(const std::string& name);

}  // namespace tenon
