#include "report/rank_view.h"

#include <algorithm>

#include "analyze/ranks.h"
#include "platform/text.h"
#include "report/figures.h"

namespace layerprof::report {

Section rank_section(std::span<const analyze::Result> results, const analyze::Result& straggler) {
  std::vector<const analyze::Result*> ranks;
  ranks.reserve(results.size());
  for (const analyze::Result& result : results) ranks.push_back(&result);
  std::ranges::stable_sort(ranks, {},
                           [](const analyze::Result* result) { return result->context.rank; });

  const analyze::RankTime longest = *analyze::rank_time(straggler);
  const TimeScale time(longest.whole_ms);
  Section section{
      .title = {counted(std::ssize(ranks), "rank")},
      .table = {
          .columns = {{"File", Column::Kind::name},
                      {"Rank"},
                      {(longest.is_on_gpu ? "GPU span " : "Total ") + time.unit()},
                      {"Computation"},
                      {"Exposed communication"},
                      {"Idle"},
                      {"", Column::Kind::label}},
          .notes = {"The straggler, which computes longest, follows; --all shows every rank."}}};
  for (const analyze::Result* rank : ranks) {
    std::vector<std::string> cells = {
        rank->context.subject, rank->context.rank ? std::to_string(*rank->context.rank) : ""};
    if (const std::optional<analyze::RankTime> spent = analyze::rank_time(*rank)) {
      cells.insert(cells.end(), {time(spent->whole_ms), time(spent->computation_ms),
                                 time(spent->communication_ms), time(spent->idle_ms)});
    }
    const bool is_straggler = rank == &straggler;
    if (is_straggler) cells.emplace_back("straggler");
    section.table.rows.push_back(
        {.cells = std::move(cells),
         .style = is_straggler ? TableRow::Style::strong : TableRow::Style::plain});
    if (!is_straggler) add_problems(*rank, rank->context.subject + ": ", section.warnings);
  }
  section.table.drop_empty_columns();
  return section;
}

}  // namespace layerprof::report
