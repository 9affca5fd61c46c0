#include <gmock/gmock.h>

#include "collect/onnx/inputs/input_shapes.h"
#include "collect/onnx/inputs/input_values.h"
#include "platform/error.h"
#include "support/graph_builder.h"

namespace layerprof::collect {
namespace {

using graph::ElementType;
using graph::Shape;
using ::testing::AllOf;
using ::testing::Each;
using ::testing::ElementsAre;
using testing::GraphBuilder;
using ::testing::HasSubstr;
using ::testing::Pair;
using ::testing::ThrowsMessage;

graph::Graph text_model() {
  GraphBuilder builder;
  for (const char* name : {"ids", "attention_mask", "position_ids"}) {
    builder.input(name, {-1, -1}, {"batch_size", "tokens"}, ElementType::int64);
  }
  builder.constant("table", {50, 8}).node("flatten", "Reshape", {"ids"}, "flat");
  return builder.node("embed", "Gather", {"table", "flat"}, "rows").graph();
}

graph::Graph image_model() {
  GraphBuilder builder;
  builder.input("image", {-1, -1, -1, -1}, {"s77", "channels", "", "width"})
      .constant("w", {8, 3, 1, 1});
  return builder.node("conv", "Conv", {"image", "w"}, "features").graph();
}

std::vector<long double> values_of(const TensorData& tensor) {
  std::vector<long double> values(tensor.size());
  for (size_t index = 0; index < values.size(); ++index) values[index] = tensor.get(index);
  return values;
}

TEST(InputShapes, OpenSizesAreAssumedAndReported) {
  const ShapeCase text = plan_shapes(text_model(), {}, {}).at(0);
  EXPECT_EQ(text.shapes.at("attention_mask"), (Shape{1, 128}));
  EXPECT_THAT(text.assumed, ElementsAre(Pair("batch_size", 1), Pair("tokens", 128)));
  EXPECT_EQ(plan_shapes(image_model(), {}, {}).at(0).shapes.at("image"), (Shape{1, 3, 224, 224}));
}

TEST(InputShapes, TheBatchOfATimeMajorInputIsItsSecondAxis) {
  GraphBuilder builder;
  builder.input("x", {-1, -1, 8}, {"steps", "batch"})
      .input("mask", {-1, -1}, {"batch", "steps + 1"});
  const ShapeCase planned = plan_shapes(builder.graph(), {}, {{"batch", {4}}}).at(0);
  EXPECT_EQ(planned.shapes.at("x"), (Shape{128, 4, 8}));
  EXPECT_EQ(planned.shapes.at("mask"), (Shape{4, 129}));
  EXPECT_EQ(planned.batch, 4);
}

TEST(InputShapes, OneInputsShapeSetsTheSymbolsOfTheOthers) {
  for (const char* name : {"", "attention_mask"}) {
    const ShapeCase planned = plan_shapes(text_model(), {{{name, {2, 16}}}}, {}).at(0);
    EXPECT_THAT(planned.shapes, Each(Pair(::testing::_, Shape{2, 16})));
    EXPECT_TRUE(planned.assumed.empty());
  }
}

TEST(InputShapes, SweepsMultiply) {
  std::vector<std::string> titles;
  for (const ShapeCase& planned :
       plan_shapes(text_model(), {}, {{"batch", {1, 4}}, {"tokens", {8, 16}}})) {
    titles.push_back(planned.title + " " + graph::format_shape(planned.shapes.at("ids")));
  }
  EXPECT_THAT(titles, ElementsAre("batch=1,tokens=8 1x8", "batch=1,tokens=16 1x16",
                                  "batch=4,tokens=8 4x8", "batch=4,tokens=16 4x16"));
}

TEST(InputShapes, AShapeThatDoesNotFitFailsAlone) {
  const std::vector<ShapeCase> cases =
      plan_shapes(text_model(), {{{"", {1, 2, 3}}}, {{"", {1, 2}}}}, {});
  EXPECT_THAT(cases.at(0).error, HasSubstr("'ids' is batch_size x tokens, so it cannot be 1x2x3"));
  EXPECT_EQ(cases.at(1).error, "");
}

TEST(InputShapes, AnUnknownNameListsTheKnownOnes) {
  EXPECT_THAT([] { plan_shapes(text_model(), {{{"idz", {1, 2}}}}, {}); },
              ThrowsMessage<UsageError>(AllOf(HasSubstr("'idz'"), HasSubstr("'attention_mask'"))));
  EXPECT_THAT([] { plan_shapes(image_model(), {}, {{"height", {8}}}); },
              ThrowsMessage<UsageError>(HasSubstr("channels, image[2], s77, width")));
}

TEST(InputValues, AreValidForWhatTheModelDoesWithThem) {
  const graph::Graph graph = text_model();
  const auto shapes = plan_shapes(graph, {{{"", {2, 400}}}}, {}).at(0).shapes;
  const Inputs inputs = generate_inputs(graph, shapes);
  const std::vector<long double> ids = values_of(inputs.at("ids"));
  EXPECT_EQ(std::ranges::min(ids), 0);
  EXPECT_EQ(std::ranges::max(ids), 49);
  EXPECT_THAT(values_of(inputs.at("attention_mask")), Each(1));
  EXPECT_EQ(inputs.at("position_ids").get(400 + 7), 7);
  EXPECT_EQ(generate_inputs(graph, shapes).at("ids").bytes, inputs.at("ids").bytes);
}

TEST(TensorData, HalfPrecisionHasItsStandardBits) {
  TensorData half = TensorData::zeros(ElementType::float16, {1});
  half.set(0, -1.5);
  EXPECT_EQ(half.bytes, std::string("\x00\xBE", 2));
  EXPECT_EQ(half.get(0), -1.5);
}

}  // namespace
}  // namespace layerprof::collect
