// fmt's compiled half, built once and linked statically. Guests cannot depend on its shared
// library, and in header-only mode every file that formats takes seconds longer to compile.
#include <fmt/format-inl.h>

// The templates that fmt's headers declare and leave to its library.
namespace fmt {

template std::locale locale_ref::get<std::locale>() const;

namespace detail {

template dragonbox::decimal_fp<float> dragonbox::to_decimal(float) noexcept;
template dragonbox::decimal_fp<double> dragonbox::to_decimal(double) noexcept;
template thousands_sep_result<char> thousands_sep_impl<char>(locale_ref);
template char decimal_point_impl<char>(locale_ref);

}  // namespace detail
}  // namespace fmt
