# What the wheel of scripts/wheel needs, so that it takes nothing but glibc and libgcc_s from the system.

# The libstdc++ of old systems lacks C++20. Ours is hidden, so that it cannot stand in for the host program's.
add_link_options(-static-libstdc++ LINKER:--exclude-libs,ALL)

# conda-forge's fmt would bring the shared libstdc++ back, and using only its headers adds seconds to each file. So
# its compiled part is built here, with the templates that the headers leave to it.
file(CONFIGURE OUTPUT fmt.cpp CONTENT [[
#include <fmt/format-inl.h>
namespace fmt::detail {
template dragonbox::decimal_fp<float> dragonbox::to_decimal(float) noexcept;
template dragonbox::decimal_fp<double> dragonbox::to_decimal(double) noexcept;
template locale_ref::locale_ref(const std::locale&);
template std::locale locale_ref::get<std::locale>() const;
template thousands_sep_result<char> thousands_sep_impl(locale_ref);
template char decimal_point_impl(locale_ref);
template void buffer<char>::append(const char*, const char*);
template void vformat_to(buffer<char>&, string_view, format_args, locale_ref);
}
]])
find_path(GEMMSMITH_FMT_HEADERS fmt/format-inl.h REQUIRED)
add_library(fmt STATIC ${PROJECT_BINARY_DIR}/fmt.cpp)
add_library(fmt::fmt ALIAS fmt)
target_include_directories(fmt SYSTEM PUBLIC ${GEMMSMITH_FMT_HEADERS})
target_compile_options(fmt PRIVATE -w)

# The toolkit's folder means nothing on another machine, so cuBLASLt is sought where pip puts it for PyTorch.
set(CUDAToolkit_LIBRARY_DIR $ORIGIN/../../nvidia/cu13/lib)
