// FusedBiasSoftmax for wide rows: one instruction set's pipeline, fed by the code that all of them share.

namespace cannpp::inline CANNPP_ABI::cpu::detail::HWY_NAMESPACE {

template <class T>
void softmax_rows(const SoftmaxProblem<T>& problem, void* workspace, Share& share) noexcept {
  feed_rows(problem, workspace, share, &advance<T>);
  if (problem.bypass_cache) hwy::FlushStream();
}

template <class T>
void softmax_long_rows(const SoftmaxProblem<T>& problem, void* workspace, Share& share) noexcept {
  feed_long_rows(problem, workspace, share, &advance<T>);
  if (problem.bypass_cache) hwy::FlushStream();
}

}  // namespace cannpp::inline CANNPP_ABI::cpu::detail::HWY_NAMESPACE
