#include "graph/categories.h"

#include <gtest/gtest.h>

namespace layerprof::graph {
namespace {

using enum Category;

void expect_all(Category (*classify)(std::string_view), Category expected,
                std::initializer_list<std::string_view> names) {
  for (const std::string_view name : names) {
    EXPECT_EQ(name_of(classify(name)), name_of(expected)) << name;
  }
}

TEST(Categories, EveryToolsSpellingOfAnOperatorHasOneCategory) {
  expect_all(category_of_operator, convolution,
             {"Conv", "ConvTranspose", "Conv2d", "aten::convolution_backward", "Convolution",
              "ConvTranspose1d", "quantized::conv2d_relu", "Conv + Relu"});
  expect_all(category_of_operator, elementwise,
             {"Relu", "ReLU6", "aten::add_", "aten::_foreach_mul_", "aten::threshold_backward"});
  expect_all(category_of_operator, matrix_product, {"aten::addmm", "Linear", "FusedMatMul"});
  expect_all(category_of_operator, layout, {"Transpose", "aten::contiguous", "Reformat"});
  expect_all(category_of_operator, view, {"aten::transpose", "transpose", "Reshape"});
}

TEST(Categories, APieceOfANameDecidesNothing) {
  expect_all(category_of_operator, unknown,
             {"", "vllm::fused_add_rms_norm_quant", "aten::index_add_", "MyTransposeAttention",
              "ConvNeXtBlock", "Relu + Mystery", "aten::scatter_add_"});
  expect_all(category_of_layer_name, unknown, {"attn.add_q_proj", "relu.project", "sub_net", ""});
  expect_all(category_of_layer_name, elementwise, {"relu1", "a.b.Unnamed_Relu_3", "/block/Add_2"});
  expect_all(category_of_layer_name, convolution, {"stem.conv_bn_relu", "/a/Conv + /a/Relu"});
}

TEST(Categories, AKernelIsKnownByItsFunctionBeforeItsParameters) {
  expect_all(category_of_kernel, matrix_product,
             {"void cutlass::Kernel<cutlass_80_s1688gemm<ElementwiseOp, Transposed>>(Params)",
              "ampere_sgemm_128x64_tn", "triton_tem_fused_addmm_relu_3"});
  expect_all(category_of_kernel, elementwise,
             {"void at::native::elementwise_kernel<4, (anonymous namespace)::ConvBias>(int)",
              "triton_poi_fused_convolution_relu_transpose_0", "triton_poi_fused_7"});
  expect_all(category_of_kernel, layout,
             {"void cudnn::ops::nchwToNhwcKernel<float>(P)", "triton_poi_fused_clone_transpose_2",
              "triton_poi_fused__unsafe_view_clone_permute_11"});
  expect_all(category_of_kernel, normalisation,
             {"triton_per_fused__log_softmax__to_copy_clone_transpose_view_9"});
  expect_all(category_of_kernel, copy, {"void elementwise_kernel<direct_copy_kernel>(int)"});
  expect_all(category_of_kernel, conversion, {"void convertTensor_kernel<half>(P)"});
  expect_all(category_of_kernel, communication, {"ncclDevKernel_AllReduce_Sum_f32(Args)"});
  expect_all(category_of_kernel, unknown, {"void scan<Transposed>(ncclComm*)", "topk"});
}

}  // namespace
}  // namespace layerprof::graph
