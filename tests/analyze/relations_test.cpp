#include "analyze/relations.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

namespace layerprof::analyze {
namespace {

using profile::Phase;
using ::testing::ElementsAre;

Result result_at(const std::string& title, const std::string& backend, Phase phase = Phase::whole) {
  return {
      .context = {.run_case = {title}, .phase = phase, .backend = profile::backend_named(backend)}};
}

std::vector<std::vector<int>> series_of(std::vector<Result> results) {
  number_series(results);
  return list_series(results);
}

TEST(Relations, ASeriesDiffersOnlyInItsCasesWhateverTheOrder) {
  EXPECT_THAT(series_of({result_at("a", "ort"), result_at("a", "native"), result_at("b", "native"),
                         result_at("b", "ort"), result_at("c", "ort", Phase::decode)}),
              ElementsAre(ElementsAre(0, 3), ElementsAre(1, 2)));
}

TEST(Relations, ACaseThatComesAgainStartsAnotherSeries) {
  EXPECT_THAT(series_of({result_at("a", "ort"), result_at("b", "ort"), result_at("a", "ort"),
                         result_at("b", "ort"), result_at("", "ort"), result_at("", "ort")}),
              ElementsAre(ElementsAre(0, 1), ElementsAre(2, 3)));
}

TEST(Relations, TheBaselineIsFoundByItsGroupAndNotByItsPosition) {
  std::vector<Result> results(5);
  results[0].context.interleaving = {.group = 7, .place = 0};  // Of an earlier file.
  results[1].context.interleaving = {.group = 7, .place = 1};
  results[2].context.interleaving = {.group = 3, .place = 0};
  results[3].context.interleaving = {.group = 7, .place = 0};
  results[4].context.interleaving = {.group = 3, .place = 1};
  find_baselines(results, 1);
  EXPECT_EQ(results[1].relations.baseline, 3);
  EXPECT_EQ(results[4].relations.baseline, 2);
  EXPECT_FALSE(results[2].relations.baseline || results[3].relations.baseline);
}

TEST(Relations, APhaseIsComparedOnlyWithItself) {
  const profile::Context decode = result_at("a", "ort", Phase::decode).context;
  EXPECT_TRUE(are_counterparts(decode, decode));
  EXPECT_FALSE(are_counterparts(decode, result_at("a", "ort", Phase::prefill).context));
}

}  // namespace
}  // namespace layerprof::analyze
