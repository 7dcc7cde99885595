// Whether time is discrete, a cost has a cross term, and a game's information is full.
#pragma once

namespace safegap::SAFEGAP_ISA {

#if defined(SAFEGAP_THREAD)
// A yes or no that a thread's code is compiled for, so that the other branch is left out.
template <bool kValue> struct Known {
  Known() = default;
  constexpr Known(bool) {}
  constexpr operator bool() const { return kValue; }
};

using Time = Known<SAFEGAP_DISCRETE>;
using Cross = Known<SAFEGAP_CROSS>;
using Information = Known<SAFEGAP_DISCRETE && SAFEGAP_FULL>;
#else
using Time = bool;
using Cross = bool;
using Information = bool;
#endif

}  // namespace safegap::SAFEGAP_ISA
