#include "import/pytorch/torch_calls.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <tuple>

#include "graph/categories.h"
#include "graph/graph.h"
#include "import/pytorch/torch_operands.h"
#include "platform/text.h"

namespace layerprof::import {
namespace {

using profile::Nanoseconds;
using profile::Shape;
using profile::Site;
using profile::SiteId;
using profile::SiteKind;
using profile::Span;
using profile::Work;

constexpr size_t nobody = SIZE_MAX;

enum class Role : uint8_t {
  other,
  strided_view,
  indexing,       // Its strided view of the table has the shape of what it selects.
  concatenation,  // It takes a list of tensors, whose type Kineto does not record.
  detach,         // Autograd calls it to save a tensor.
  python_dispatch,
};

Role role_of(std::string_view name) {
  if (name == "aten::as_strided") return Role::strided_view;
  if (name == "aten::index" || name == "aten::_index_put_impl_") return Role::indexing;
  if (name == "aten::cat" || name == "aten::stack") return Role::concatenation;
  if (name == "aten::detach" || name == "detach") return Role::detach;
  if (name == "PythonDispatchMode" || name == "PythonSubclass") return Role::python_dispatch;
  return Role::other;
}

bool is_matrix_product(std::string_view name) {
  return graph::category_of_operator(name) == graph::Category::matrix_product;
}

// Autograd saves an operator's inputs before it runs the operator, and its outputs after. These
// save no output.
bool saves_only_inputs(std::string_view name) {
  static const std::vector<std::string_view> names = split(
      "convolution _convolution mul div gelu silu mish softplus hardswish hardsigmoid hardtanh "
      "leaky_relu elu clamp clamp_min clamp_max abs log sin cos erf minimum maximum where "
      "masked_fill addcmul addcdiv lerp avg_pool2d avg_pool3d embedding gather index index_select "
      "reflection_pad1d reflection_pad2d replication_pad1d replication_pad2d",
      ' ');
  constexpr std::string_view library = "aten::";
  return is_matrix_product(name) || name == "torchvision::deform_conv2d" ||
         (name.starts_with(library) && std::ranges::count(names, name.substr(library.size())) > 0);
}

// A call passes its work on to calls of its own family: softmax to _softmax, addmm to mm or bmm.
std::string_view family_of(std::string_view name) {
  if (is_matrix_product(name)) return "mm";
  name.remove_prefix(name.rfind(':') + 1);
  while (name.starts_with('_')) name.remove_prefix(1);
  while (name.ends_with('_')) name.remove_suffix(1);
  return name;
}

bool has_formula(const Work& work) { return work.flops && (work.flops > 0.0 || work.bytes != 0.0); }

Work scaled(const Work& work, double factor) {
  const auto scale = [factor](std::optional<double> figure) {
    return figure ? std::optional(std::round(*figure * factor)) : std::nullopt;
  };
  return factor == 0 ? Work{0, 0} : Work{scale(work.flops), scale(work.bytes)};
}

// Empty if the arguments do not say.
Shape shape_of_concatenation(bool adds_axis, TorchOperands& operands) {
  const std::vector<Shape>& parts = operands.tensors(0);
  if (parts.empty() || operands.values(1).empty()) return {};
  Shape shape = parts.front();
  const double rank = static_cast<double>(shape.size()) + (adds_axis ? 1 : 0);
  const double given = operands.value(1);
  if (!(-rank <= given && given < rank)) return {};
  const auto axis = static_cast<size_t>(given < 0 ? given + rank : given);
  if (adds_axis) {
    shape.insert(shape.begin() + static_cast<ptrdiff_t>(axis), std::ssize(parts));
    return shape;
  }
  double length = 0;
  for (const Shape& part : parts)
    length += axis < part.size() ? static_cast<double>(part[axis]) : 0;
  shape[axis] = static_cast<int64_t>(std::min(length, 1e18));
  return shape;
}

}  // namespace

std::string_view TorchCalls::relevant_values(std::string_view name, std::string_view values) {
  if (values.empty()) return values;
  if (role_of(name) == Role::strided_view) return values.substr(0, values.find(']'));  // Its sizes.
  return work_depends_on_values(name) ? values : std::string_view();
}

void TorchCalls::note_site(SiteId site, std::string_view name, const TorchArguments& arguments) {
  if (arguments.shapes.empty()) return;
  facts_.resize(std::max<size_t>(facts_.size(), site + 1));
  Facts& facts = facts_[site];
  TorchOperands operands(arguments);
  facts.element_bytes = operands.recorded_element_bytes(0);
  if (role_of(name) == Role::strided_view) {
    for (const double size : operands.values(1)) {
      facts.result_shape.push_back(size >= 0 && size < 1e18 ? static_cast<int64_t>(size) : 0);
    }
  } else if (role_of(name) == Role::concatenation) {
    facts.result_shape = shape_of_concatenation(name == "aten::stack", operands);
  }
  for (size_t place = 0; place < operands.size(); ++place) {
    const double bytes = operands.recorded_element_bytes(place);
    if (bytes == 0) continue;
    double& known =
        element_bytes_by_shape_.try_emplace(operands.tensors(place).front(), bytes).first->second;
    if (known != bytes) known = 0;
  }
}

// Other operators take the result, or the parts, as arguments whose types are recorded.
double TorchCalls::element_bytes_of_list(const Site& site, const Facts& facts) const {
  auto known = element_bytes_by_shape_.find(facts.result_shape);
  for (const profile::TensorInfo& part : site.inputs) {
    if (known == element_bytes_by_shape_.end()) known = element_bytes_by_shape_.find(part.shape);
  }
  return known == element_bytes_by_shape_.end() ? 0 : known->second;
}

// Goes through each thread's calls once, and settles each call when all those inside it are.
class TorchCalls::Corrector {
 public:
  Corrector(const TorchCalls& calls, profile::Profile& profile) : calls_(calls), profile_(profile) {
    for (SiteId site = 0; site < std::ssize(profile.sites); ++site) kinds_.push_back(kind_of(site));
    const auto is_untyped = [](const Kind& kind) { return kind.role == Role::concatenation; };
    if (std::ranges::none_of(kinds_, is_untyped)) return;
    // A GPU's allocator rounds up to blocks, which would make a small tensor's type seem wider.
    constexpr int64_t gpu_block_bytes = 512;
    for (const profile::Allocation& one : profile.allocations) {
      if (one.bytes <= (one.is_on_device ? gpu_block_bytes : 0)) continue;
      allocations_.emplace_back(one.track, one.time, one.bytes);
    }
    std::ranges::sort(allocations_);
  }

  void run() {
    for (size_t index = 0; index < profile_.spans.size(); ++index) {
      const Span& span = profile_.spans[index];
      if (profile_.tracks[span.track].device) continue;
      while (!open_.empty() && !holds(profile_.spans[open_.back().span], span)) close_last();
      open(index);
    }
    while (!open_.empty()) close_last();
  }

 private:
  // What follows from a site's name and arguments.
  struct Kind {
    Role role = Role::other;
    std::string family;
    bool is_product = false;
    bool saves_only_inputs = false;
    double input_elements = 0;
    double list_element_bytes = 0;
  };

  // A settled call. Its size is its FLOPs or, if it has none, the elements of its inputs.
  struct Settled {
    Work work;
    double size = 0;
    double recorded_size = 0;
  };

  struct Call {
    size_t span = 0;
    // The innermost calls around it that have a formula, and that are backward functions.
    size_t outer_formula = nobody;
    size_t outer_backward = nobody;

    bool is_active = false;  // Something inside it does more than save a tensor.
    bool is_dispatched_to_python = false;
    std::optional<double> selected_elements;
    // Of the outermost calls inside it that have a formula: those of its family, and the largest.
    int family_calls = 0;
    double family_size = 0;
    Settled family_call;
    Settled largest_call;

    // For a backward function: its last operator that autograd tracked, if that can have been cut
    // short, and whether an untracked operator came after it.
    size_t last_tracked = nobody;
    bool has_resumed = false;
  };

  static bool holds(const Span& outer, const Span& inner) {
    return outer.track == inner.track && inner.start < outer.end();
  }

  const Facts& facts_of(SiteId site) const {
    static const Facts none;
    return site < std::ssize(calls_.facts_) ? calls_.facts_[site] : none;
  }

  Kind kind_of(SiteId id) const {
    const Site& site = profile_.sites[id];
    if (site.kind != SiteKind::op) return {};
    const std::string& name = profile_.strings[site.name];
    Kind kind{.role = role_of(name)};
    if (!has_formula(site.work)) return kind;
    kind.family = family_of(name);
    kind.is_product = is_matrix_product(name);
    kind.saves_only_inputs = import::saves_only_inputs(name);
    // Each shape counts once, since Kineto lists the arguments of some inner calls twice.
    const std::vector<Shape> shapes = site.input_shapes();
    for (const Shape& shape : std::set(shapes.begin(), shapes.end())) {
      if (graph::is_concrete(shape)) kind.input_elements += graph::element_count(shape);
    }
    if (kind.role == Role::concatenation) {
      kind.list_element_bytes = calls_.element_bytes_of_list(site, facts_of(id));
    }
    return kind;
  }

  const Site& site_of(const Call& call) const {
    return profile_.sites[profile_.spans[call.span].site];
  }

  void open(size_t index) {
    Call call{.span = index};
    if (!open_.empty()) {
      const Call& parent = open_.back();
      const size_t place = open_.size() - 1;
      call.outer_formula = has_formula(site_of(parent).work) ? place : parent.outer_formula;
      call.outer_backward =
          site_of(parent).kind == SiteKind::backward_op ? place : parent.outer_backward;
    }
    if (call.outer_backward != nobody) {
      Call& backward = open_[call.outer_backward];
      const SiteKind kind = site_of(call).kind;
      const bool is_after_last = backward.last_tracked != nobody;
      const bool is_tracked =
          kind == SiteKind::op && profile_.spans[index].link != profile::no_link;
      if (is_tracked || kind == SiteKind::backward_op) backward.last_tracked = nobody;
      backward.has_resumed = is_after_last && backward.last_tracked != nobody;
    }
    open_.push_back(call);
  }

  void close_last() {
    const Call call = open_.back();
    open_.pop_back();
    const Span& span = profile_.spans[call.span];
    const SiteId site = span.site;
    const Kind& kind = kinds_[site];
    if (!open_.empty()) tell_parent(call, site, open_.back());
    // Checkpointing runs a block again inside a backward function, and raises an exception as soon
    // as the block's last tensor is saved. The operator that saves it is recorded, and never runs.
    // With early stopping turned off, a last elementwise operator on a CPU looks just the same.
    if (call.last_tracked != nobody && call.has_resumed) set_work(call.last_tracked, {0, 0});
    if (call.outer_backward != nobody && span.link != profile::no_link && kind.saves_only_inputs &&
        !call.is_active) {
      open_[call.outer_backward].last_tracked = call.span;
    }
    if (!has_formula(profile_.sites[site].work)) return;
    const Settled settled = settle(call, site);
    if (call.outer_formula != nobody) add_inner(settled, kind, open_[call.outer_formula]);
    set_work(call.span, settled.work);
  }

  void tell_parent(const Call& call, SiteId site, Call& parent) const {
    const Role role = kinds_[site].role;
    if (role == Role::python_dispatch) parent.is_dispatched_to_python = true;
    if (role == Role::python_dispatch ? call.is_active : role != Role::detach) {
      parent.is_active = true;
    }
    if (role == Role::strided_view && !facts_of(site).result_shape.empty()) {
      parent.selected_elements = graph::element_count(facts_of(site).result_shape);
    }
  }

  void add_inner(const Settled& inner, const Kind& kind, Call& outer) const {
    if (inner.recorded_size > outer.largest_call.recorded_size) outer.largest_call = inner;
    if (kind.family != kinds_[profile_.spans[outer.span].site].family) return;
    ++outer.family_calls;
    outer.family_size += inner.size;
    outer.family_call = inner;
  }

  Settled settle(const Call& call, SiteId site) const {
    const Kind& kind = kinds_[site];
    Work own = profile_.sites[site].work;
    if (!own.bytes) own.bytes = find_bytes(call, site);
    const bool has_flops = own.flops > 0.0;
    const double size = has_flops ? *own.flops : kind.input_elements;
    if (size == 0) return {own};
    // Selective checkpointing answers from its cache.
    if (call.is_dispatched_to_python && !call.is_active) return {{0, 0}, 0, size};

    // A kernel may hand a part of its work to its own family, so less work inside proves nothing.
    // But a product hands on all of it, and so does a dispatch to Python.
    const bool hands_on_all = kind.is_product || call.is_dispatched_to_python;
    const bool differs = hands_on_all ? call.family_size != size : call.family_size > size;
    if (call.family_calls == 1 && (differs || !own.bytes)) {
      return {call.family_call.work, call.family_size, size};
    }
    double factor = 1;
    if (call.family_calls > 1 && differs && has_flops) {
      factor = call.family_size / size;
    } else if (call.family_calls == 0 && call.largest_call.recorded_size > 0) {
      // Such as layer_norm, which was mapped if the native_layer_norm inside it was.
      factor = call.largest_call.size / call.largest_call.recorded_size;
    }
    return {factor == 1 ? own : scaled(own, factor), factor * size, size};
  }

  // Each element that is selected or joined is read once and written once.
  std::optional<double> find_bytes(const Call& call, SiteId site) const {
    const Facts& facts = facts_of(site);
    double bytes = 0;
    if (kinds_[site].role == Role::indexing && call.selected_elements) {
      bytes = *call.selected_elements * facts.element_bytes;
    } else if (kinds_[site].role == Role::concatenation && !facts.result_shape.empty()) {
      const double elements = graph::element_count(facts.result_shape);
      bytes = allocated_for(profile_.spans[call.span], elements)
                  .value_or(elements * kinds_[site].list_element_bytes);
    }
    return bytes > 0 && std::isfinite(2 * bytes) ? std::optional(2 * bytes) : std::nullopt;
  }

  // The call's first allocation, if that is a tensor of so many elements.
  std::optional<double> allocated_for(const Span& span, double elements) const {
    const auto first = std::ranges::lower_bound(allocations_, Allocated{span.track, span.start, 0});
    if (first == allocations_.end()) return std::nullopt;
    const auto& [track, time, bytes] = *first;
    const double element_bytes = static_cast<double>(bytes) / elements;
    const bool fits = element_bytes == 1 || element_bytes == 2 || element_bytes == 4 ||
                      element_bytes == 8 || element_bytes == 16;
    if (track != span.track || time >= span.end() || !fits) return std::nullopt;
    return static_cast<double>(bytes);
  }

  void set_work(size_t index, const Work& work) {
    SiteId& site = profile_.spans[index].site;
    const Work& recorded = profile_.sites[site].work;
    if (work.flops == recorded.flops && work.bytes == recorded.bytes) return;
    const auto [known, is_new] = corrected_sites_.try_emplace({site, work.flops, work.bytes});
    if (is_new) {
      Site corrected = profile_.sites[site];
      corrected.work = work;
      known->second = profile_.add_site(std::move(corrected));
    }
    site = known->second;
  }

  using Allocated = std::tuple<profile::TrackId, Nanoseconds, int64_t>;

  const TorchCalls& calls_;
  profile::Profile& profile_;
  std::vector<Kind> kinds_;  // By site, without the corrected ones.
  std::vector<Allocated> allocations_;
  std::vector<Call> open_;  // The outermost first.
  std::map<std::tuple<SiteId, std::optional<double>, std::optional<double>>, SiteId>
      corrected_sites_;
};

void TorchCalls::correct_work(profile::Profile& profile) const {
  if (!facts_.empty()) Corrector(*this, profile).run();
}

}  // namespace layerprof::import
