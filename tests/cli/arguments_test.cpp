#include "cli/arguments.h"

#include <gmock/gmock.h>

#include "cli/syntax.h"

namespace layerprof::cli {
namespace {

using graph::Shape;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Pair;
using ::testing::ThrowsMessage;

app::RunRequest run_request(std::vector<std::string> words) {
  words.insert(words.begin(), "run");
  return std::get<RunCommand>(parse_arguments(words)).request;
}

TEST(Shapes, MayBeTypedInAnyUsualWay) {
  for (const char* text : {"1x3x224x224", "1,3,224,224", "(1, 3, 224, 224)", "[1,3,224,224]",
                           "1×3×224×224", " 1 3 224 224 ", "torch.Size([1, 3, 224, 224])"}) {
    EXPECT_THAT(run_request({"--shape", text, "a.onnx"}).shapes,
                ElementsAre(ElementsAre(Pair("", Shape{1, 3, 224, 224}))))
        << text;
  }
  EXPECT_EQ(parse_shapes("(5,)").at(""), Shape{5});
  EXPECT_EQ(parse_shapes("()").at(""), Shape{});
}

TEST(Shapes, MayNameSeveralInputs) {
  for (const char* text : {"ids=1x128,x:0=2x3", "ids=1,128,x:0=2,3", "ids=(1, 128), x:0=(2, 3)"}) {
    EXPECT_THAT(parse_shapes(text),
                ElementsAre(Pair("ids", Shape{1, 128}), Pair("x:0", Shape{2, 3})));
  }
}

TEST(Shapes, AnythingElseIsRefused) {
  for (const char* text : {"", "1x", "1xx2", "-1x3", "1.5x3", "Nx3", "(1, 3", "a=1=2", "a=1,a=2",
                           "99999999999999999999x1"}) {
    EXPECT_THROW(parse_shapes(text), UsageError) << text;
  }
}

TEST(Arguments, ReachTheRequest) {
  const app::RunRequest request =
      run_request({"--dim", "batch=1,4", "a.onnx", "--runs", "010", "--time", "0.5", "--no-fuse",
                   "--session-option", "a=b=c"});
  EXPECT_EQ(request.model, "a.onnx");
  EXPECT_THAT(request.dimensions.at(0).sizes, ElementsAre(1, 4));
  EXPECT_EQ(request.budget.runs, 10);
  EXPECT_EQ(request.budget.time, measure::second / 2);
  EXPECT_FALSE(request.backend_options.fuse);
  EXPECT_THAT(request.backend_options.session_options, ElementsAre(Pair("a", "b=c")));
}

TEST(Arguments, AMistakeIsNamed) {
  const std::pair<std::vector<std::string>, const char*> mistakes[] = {
      {{}, "give a command"},
      {{"a.onnx"}, "layerprof run a.onnx"},
      {{"run"}, "give a model"},
      {{"run", "a.onnx", "--demo"}, "not both"},
      {{"run", "--demo", "--runs", "0"}, "--runs 0"},
      {{"run", "--demo", "--time", "nan"}, "--time nan"},
      {{"run", "--demo", "--dim", "batch"}, "--dim batch"},
      {{"run", "--demo", "--view", "trees"}, "trees"},
      {{"run", "--demo", "--fast"}, "--fast"},
      {{"show"}, "required"}};
  for (const auto& mistake : mistakes) {
    EXPECT_THAT([&] { parse_arguments(mistake.first); },
                ThrowsMessage<UsageError>(HasSubstr(mistake.second)));
  }
}

}  // namespace
}  // namespace layerprof::cli
