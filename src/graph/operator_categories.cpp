// The table of operators. kernel_categories.cpp has the patterns for GPU kernels.
#include <algorithm>
#include <cctype>
#include <string>
#include <unordered_map>

#include "graph/categories.h"
#include "platform/text.h"

namespace layerprof::graph {
namespace {

// Each list is separated by spaces.
struct Row {
  Category category;
  std::string_view name;
  // graph/flops.cpp counts each of these by its category's formula, unless it has one of its own.
  std::string_view onnx;
  // PyTorch's operators and modules, in the form that plain_name() gives.
  std::string_view torch;
  // What OpenVINO, TensorRT and our engine call it, where that differs from ONNX's name.
  std::string_view others;
};

constexpr Row rows[] = {
    {Category::unknown},
    {Category::control, "control flow", "If Loop Scan SequenceMap"},
    {Category::view, "views", "Identity Dropout Reshape Flatten Squeeze Unsqueeze Shape Size",
     "alias asstrided chunk detach expand expandas flatten identity narrow permute reshape "
     "reshapealias select slice split splitwithsizes squeeze t transpose unbind unflatten "
     "unsafeview unsqueeze view viewas"},
    {Category::copy, "copies",
     "Concat Split Slice Pad Tile Expand ScatterND ScatterElements DepthToSpace SpaceToDepth "
     "ConstantOfShape Range Where Trilu OneHot EyeLike NonZero Compress ReverseSequence Col2Im "
     "QLinearConcat SequenceAt SequenceEmpty SequenceInsert SequenceErase SequenceLength "
     "SequenceConstruct SplitToSequence ConcatFromSequence MemcpyFromHost MemcpyToHost",
     "cat clone constantpadnd copy fill flip indexput maskedfill pad pixelshuffle pixelunshuffle "
     "reflectionpad repeat replicationpad roll scatter stack where zero",
     "Concatenation MemcpyToPinned MemcpyFromPinned"},
    {Category::conversion, "type conversions",
     "Cast CastLike QuantizeLinear DequantizeLinear DynamicQuantizeLinear",
     "dequantize quantizepertensor to tocopy typeas", "Convert"},
    {Category::layout, "layout changes", "Transpose ReorderInput ReorderOutput", "contiguous",
     "Permute Reformat Reorder"},
    {Category::lookup, "look-ups", "Gather GatherND GatherElements GatherBlockQuantized",
     "embedding embeddingbag gather index indexselect"},
    // At inference, which is what an ONNX model is for, a batch norm only scales and shifts.
    {Category::elementwise, "elementwise",
     "Add Sub Mul Div Pow Mod Neg Abs Sign Sqrt Reciprocal Exp Log Erf Sin Cos Tan Asin Acos Atan "
     "Sinh Cosh Tanh Asinh Acosh Atanh Floor Ceil Round Min Max Sum Mean Clip Relu LeakyRelu "
     "PRelu ThresholdedRelu Elu Selu Celu Gelu FastGelu QuickGelu BiasGelu Mish Swish Sigmoid "
     "HardSigmoid HardSwish Softplus Softsign Shrink Equal Greater GreaterOrEqual Less "
     "LessOrEqual And Or Xor Not IsNaN IsInf BitShift BitwiseAnd BitwiseOr BitwiseXor BitwiseNot "
     "QLinearAdd QLinearMul QLinearSigmoid QLinearLeakyRelu BatchNormalization RotaryEmbedding",
     "abs add addcdiv addcmul addrelu clamp clampmax clampmin clip cos div elu erf exp gelu "
     "hardsigmoid hardswish hardtanh leakyrelu lerp log mish mul neg pow prelu quickgelu "
     "reciprocal relu rsqrt rsub selu sigmoid silu sin softplus sqrt sub swish tanh threshold",
     "Eltwise Power"},
    {Category::resampling, "resampling", "Resize Upsample GridSample",
     "gridsampler upsample upsamplebicubic upsamplebilinear upsamplelinear upsamplenearest",
     "Interpolate Resample"},
    {Category::pooling, "pooling", "MaxPool AveragePool LpPool QLinearAveragePool",
     "adaptiveavgpool adaptivemaxpool avgpool maxpool maxpoolwithindices pool", "Pooling"},
    {Category::reduction, "reductions",
     "GlobalAveragePool GlobalMaxPool GlobalLpPool QLinearGlobalAveragePool ReduceSum ReduceMean "
     "ReduceMax ReduceMin ReduceProd ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp "
     "ReduceSumSquare ArgMax ArgMin CumSum",
     "all amax amin any argmax argmin cumsum linalgvectornorm logsumexp mean prod std sum var"},
    {Category::normalisation, "normalisation",
     "Softmax LogSoftmax QLinearSoftmax LayerNormalization SkipLayerNormalization "
     "EmbedLayerNormalization SimplifiedLayerNormalization SkipSimplifiedLayerNormalization "
     "RMSNormalization InstanceNormalization GroupNormalization MeanVarianceNormalization LRN "
     "LpNormalization",
     "batchnorm batchnormimplindex bn cudnnbatchnorm groupnorm instancenorm layernorm logsoftmax "
     "nativebatchnorm nativegroupnorm nativelayernorm norm rmsnorm safesoftmax softmax",
     "MVN SoftMax"},
    {Category::recurrence, "recurrent layers", "LSTM GRU RNN DynamicQuantizeLSTM",
     "gru lstm mkldnnrnnlayer rnn rnnrelu rnntanh"},
    {Category::matrix_product, "matrix products",
     "MatMul MatMulInteger QLinearMatMul FusedMatMul DynamicQuantizeMatMul MatMulIntegerToFloat "
     "MatMulNBits MatMulBnb4 Gemm FusedGemm QGemm Einsum MoE QMoE",
     "addmm addmv baddbmm bmm dense dot einsum fc gemm intmm linear linearrelu matmul mkldnnlinear "
     "mkllinear mm mv scaledmm addbmm addmmactivation linearpointwise qlinearpointwise "
     "weightintpackmm weightintpackmmforcpu groupedmm lineardynamic",
     "FullyConnected"},
    {Category::convolution, "convolution",
     "Conv ConvInteger FusedConv DeformConv QLinearConv ConvTranspose",
     "conv convolution convolutionpointwise convrelu convtranspose cudnnconvolution deformconv "
     "miopenconvolution mkldnnconvolution qconvpointwise slowconv thnnconv "
     "convolutiontransposepointwise",
     "Convolution Deconvolution GroupConvolution NhwcFusedConv QLinearConv_nhwc"},
    {Category::attention, "attention",
     "Attention QAttention MultiHeadAttention GroupQueryAttention DecoderMaskedSelfAttention "
     "DecoderMaskedMultiHeadAttention PackedAttention PackedMultiHeadAttention PagedAttention "
     "SparseAttention",
     "attention attn efficientattention flashattention multiheadattention "
     "nativemultiheadattention scaleddotproductattention scaleddotproductcudnnattention "
     "scaleddotproductefficientattention scaleddotproductflashattention "
     "scaleddotproductflashattentionforcpu",
     "ScaledDotProductAttention"},
    {Category::communication, "communication", "",
     "allgather allgatherbase allreduce alltoall alltoallbase broadcast reducescatter"},
};
static_assert(std::size(rows) == static_cast<size_t>(Category::communication) + 1);

class Index {
 public:
  explicit Index(std::string_view Row::* list) {
    for (const Row& row : rows) {
      for (const std::string_view name : split(row.*list, ' ')) {
        if (!name.empty()) categories_.emplace(name, row.category);
      }
    }
  }

  Category operator[](std::string_view name) const {
    const auto found = categories_.find(name);
    return found == categories_.end() ? Category::unknown : found->second;
  }

 private:
  std::unordered_map<std::string_view, Category> categories_;
};

bool is_letter(char character) { return std::isalpha(static_cast<unsigned char>(character)) != 0; }

// Only the letters, in lower case, without what marks a number of dimensions or a pass. So
// "max_pool2d_backward" and "MaxPool1d" are both "maxpool".
std::string plain_name(std::string_view name) {
  std::string letters;
  char previous = ' ';
  for (const char character : to_lower(name)) {
    const bool marks_dimensions = character == 'd' && previous >= '1' && previous <= '3';
    if (is_letter(character) && !marks_dimensions) letters += character;
    previous = character;
  }
  for (const std::string_view ending : {"backwarddata", "backward", "forward"}) {
    if (letters.ends_with(ending)) letters.resize(letters.size() - ending.size());
  }
  return letters;
}

Category category_of_torch_operator(std::string_view name) {
  static const Index torch(&Row::torch);
  const std::string plain = plain_name(name.substr(name.rfind(':') + 1));
  constexpr std::string_view for_each = "foreach";  // The same operator, on a list of tensors.
  return torch[std::string_view(plain).substr(plain.starts_with(for_each) ? for_each.size() : 0)];
}

// ONNX's "Transpose" moves data and PyTorch's "transpose" does not, so exact names come first.
Category category_of_one(std::string_view name) {
  static const Index others(&Row::others);
  Category category = category_of_onnx_operator(name);
  if (category == Category::unknown) category = others[name];
  return category != Category::unknown ? category : category_of_torch_operator(name);
}

}  // namespace

std::string_view name_of(Category category) {
  return std::ranges::find(rows, category, &Row::category)->name;
}

Category category_of_onnx_operator(std::string_view op) {
  static const Index onnx(&Row::onnx);
  return onnx[op];
}

Category category_of_operator(std::string_view name) {
  Category heaviest = Category::unknown;
  for (const std::string_view part : split(name, '+')) {
    const Category category = category_of_one(trim(part));
    if (category == Category::unknown) return category;
    heaviest = std::max(heaviest, category);
  }
  return heaviest;
}

// "add_q_proj" is no addition, and "conv_relu" is a convolution.
Category category_of_layer_name(std::string_view name) {
  if (contains(name, "+")) {  // TensorRT joins the names of the layers that it fused.
    Category heaviest = Category::unknown;
    for (const std::string_view part : split(name, '+')) {
      const Category category = category_of_layer_name(part);
      if (category == Category::unknown) return category;
      heaviest = std::max(heaviest, category);
    }
    return heaviest;
  }
  const std::string_view leaf = trim(name.substr(name.find_last_of("./") + 1));
  if (const Category whole = category_of_one(leaf); whole != Category::unknown) return whole;
  std::string words(leaf);
  std::ranges::replace_if(words, [](char one) { return one == '-' || one == ' '; }, '_');
  Category last = Category::unknown;
  Category heaviest = Category::unknown;
  for (const std::string_view word : split(words, '_')) {
    if (std::ranges::none_of(word, is_letter)) continue;
    last = category_of_one(word);
    heaviest = std::max(heaviest, last);
  }
  return last == Category::unknown ? last : heaviest;
}

}  // namespace layerprof::graph
