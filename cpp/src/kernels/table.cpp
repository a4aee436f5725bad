#include "kernels/vec.hpp"

#define GRAMIAN_QUOTE(word) #word
#define GRAMIAN_NAME(word) GRAMIAN_QUOTE(word)

namespace gramian::detail {
inline namespace GRAMIAN_ISA {

void define_kernels(Kernels& table) {
  table.name = GRAMIAN_NAME(GRAMIAN_ISA);
  table.lanes = lanes;
  table.panel_width = panel_width;
  define_pack(table);
  define_panels(table);
  define_linear(table);
  define_rows(table);
  define_dot_tiles(table);
  define_panel_tiles(table);
  define_exact_tiles(table);
  define_scatter(table);
  define_moments(table);
  define_lane_solver(table);
  define_effects(table);
  define_products(table);
  define_algebra(table);
  define_triangles(table);
}

}  // namespace GRAMIAN_ISA
}  // namespace gramian::detail
