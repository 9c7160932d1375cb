// A reference to a callable, for passing a lambda down a call without a template or an allocation.
#pragma once

#include <type_traits>
#include <utility>

namespace hbmshim {

template <typename Signature>
class FunctionRef;

// Does not own the callable: use it as a parameter only.
template <typename Result, typename... Args>
class FunctionRef<Result(Args...)> {
 public:
  template <typename Callable,
            typename = std::enable_if_t<std::is_invocable_r_v<Result, const Callable&, Args...>>>
  FunctionRef(const Callable& callable)  // NOLINT(google-explicit-constructor): it stands for the callable
      : callable_(&callable), invoke_([](const void* target, Args... args) -> Result {
          return (*static_cast<const Callable*>(target))(std::forward<Args>(args)...);
        }) {}

  Result operator()(Args... args) const { return invoke_(callable_, std::forward<Args>(args)...); }

 private:
  const void* callable_;
  Result (*invoke_)(const void*, Args...);
};

}  // namespace hbmshim
