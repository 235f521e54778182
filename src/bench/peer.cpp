#include "bench/peer.hpp"

#include "backends/cpu/peers.hpp"
#include "core/prologue.hpp"
#include "gemmsmith/stages/common/portable.hpp"

namespace gemmsmith::bench {
namespace {

/// Takes away what the vendor has no kernels for.
Peer simplified(const Problem& problem) {
  Peer peer{reference::with_plain_weights(after_prologue(problem))};
  Problem& theirs = peer.problem;
  if (!problem.prologue.empty())
    peer.notes.emplace_back("the peer's tokens are normalised and quantised already");
  theirs.constant_weights = false;
  theirs.numerics.batch_invariant = false;
  if (problem.gated()) {
    theirs.epilogue.activation = Activation::none;
    peer.notes.emplace_back("the peer's product is followed by our silu_and_mul");
  }
  if (problem.b.type == DType::e2m1 || problem.widens_weights()) {
    theirs.a.type = theirs.b.type = problem.a.type == DType::f16 ? DType::f16 : DType::bf16;
    theirs.a_scales = theirs.b_scales = {};
    peer.notes.push_back("the peer multiplies " + std::string(name_of(theirs.a.type)));
  }
  if (theirs.b.type == DType::f32 && theirs.a.type != DType::f32) {
    theirs.a.type = DType::f32;
    peer.notes.emplace_back("the peer's tokens are f32 already");
  }
  if (theirs.a.type == DType::i8 && problem.d.type != DType::i32) {
    theirs.a_scales = theirs.b_scales = {};
    theirs.epilogue = {};
    theirs.c.type = theirs.d.type = DType::i32;
    theirs.d.alignment = 16;
    peer.notes.emplace_back("the peer writes bare INT32 sums");
  }
  if (!peer.notes.empty()) theirs = with_dense_strides(theirs);
  return peer;
}

void lay_out_block_scales(Problem& problem) {
  if (problem.a_scales.kind != Scaling::block) return;
  problem.a_scales.order = Order::col_major;
  problem.b_scales.order = Order::row_major;
  const Problem dense = with_dense_strides(problem);
  problem.a_scales = dense.a_scales;
  problem.b_scales = dense.b_scales;
  if (problem.batch == 1) problem.b_scales.ld = stages::round_up<std::int64_t>(dense.b_scales.ld, 4);
}

/// The CPU's libraries are compared on f32, the one type that both have.
Peer cpu_peer(const Problem& problem) {
  const Problem plain = reference::with_plain_weights(problem);
  Peer peer{plain};
  Problem& theirs = peer.problem;
  theirs.numerics = {};
  if (problem.a.type != DType::f32 || problem.b.type != DType::f32 || problem.d.type != DType::f32 ||
      problem.epilogue != Epilogue{} || !problem.prologue.empty()) {
    theirs = {.m = plain.m,
              .n = plain.n,
              .k = plain.k,
              .batch = plain.batch,
              .a = {.order = plain.a.order},
              .b = {.order = plain.b.order}};
    theirs = with_dense_strides(theirs);
    peer.notes.emplace_back("the peers compute the bare product in f32");
  }
  for (const Solution& solution : cpu::peer_solutions(problem.m)) peer.candidates.push_back({solution});
  return peer;
}

}  // namespace

std::optional<Peer> find_peer(const measure::Testbed& testbed, const Problem& problem) {
  if (!testbed.is_gpu()) return problem.empty() ? std::nullopt : std::optional(cpu_peer(problem));
  Peer peer = simplified(problem);
  const auto is_accepted = [&] {
    lay_out_block_scales(peer.problem);
    peer.candidates = candidates(peer.problem, testbed.device(), {.vendor = true});
    std::erase_if(peer.candidates, [&](const Candidate& each) { return !testbed.is_vendors(each.solution); });
    return !peer.candidates.empty();
  };
  if (problem.a_scales.kind == Scaling::block && problem.a_scales.order != Order::col_major)
    peer.notes.emplace_back("the peer is given A's scales column-major");
  if (is_accepted()) return peer;

  if (problem.m % 4 == 0) return std::nullopt;
  peer.problem.m = stages::round_up<std::int64_t>(problem.m, 4);
  peer.problem = with_dense_strides(peer.problem);
  peer.notes.emplace_back("M is padded to a multiple of 4 for the peer");
  return is_accepted() ? std::optional(peer) : std::nullopt;
}

}  // namespace gemmsmith::bench
