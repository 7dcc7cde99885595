// The steepest of all pairs of samples, as in lipschitz/_steepest.py, which derives the screen.
//
// The operands are x and y with a sample in each column, NaN where it is not valid. A task is a strip
// of samples against itself and all later ones. Its results are a slope and that pair's two indices,
// or a slope of −1 if the worker has met one as steep before: the first largest is then the same pair
// however the tasks were shared out.

#include "job.h"
#include "linalg/matrix.h"

namespace safegap::SAFEGAP_ISA {
namespace {

using Floats = Pack<float, SAFEGAP_BYTES / 4>;
using Doubles = Pack<double, SAFEGAP_BYTES / 8>;

// A tile's sums, with one row of its factors, fill sixteen registers.
constexpr int kTileRows = 4, kTileVectors = 3;
static_assert(kStrip % (kTileVectors * Floats::kLanes) == 0);

// A row for each entry, and a column for each sample of a strip.
template <class T> struct Columns : Matrix<T, kAny, kStrip / T::kLanes> {
  explicit Columns(int rows) : Matrix<T, kAny, kStrip / T::kLanes>(rows, kStrip / T::kLanes) {}
  typename T::Scalar* row(int k) const { return reinterpret_cast<typename T::Scalar*>(this->data) + 1LL * k * kStrip; }
};

// x or y, and how to bring it about zero and within ±1.
struct Side {
  const Stack& stack;
  bool single;
  Vector<double, kAny> centre;
  double size = 0;

  Side(const Job& job, int index) : stack(job.in[index]), single(job.single), centre(stack.rows, 1) {
    for (int k = 0; k < stack.rows; ++k) {
      double low = kInfinity, high = -kInfinity, sum = 0, count = 0;
      for (int i = 0; i < stack.cols; ++i)
        if (const double value = at(k, i); value == value)
          low = value < low ? value : low, high = value > high ? value : high, sum += value, ++count;
      // Clamped, the mean of a constant is exact.
      centre[k] = count ? __builtin_fmin(__builtin_fmax(sum / count, low), high) : 0;
      size = __builtin_fmax(size, __builtin_fmax(high - centre[k], centre[k] - low));
    }
  }

  double unit() const { return size > 0 ? size : 1; }
  double at(int k, int i) const {
    const long long place = 1LL * k * stack.cols + i;
    return single ? static_cast<const float*>(stack.data)[place] : static_cast<const double*>(stack.data)[place];
  }
  void read(int k, int first, double* to) const {
    const long long place = 1LL * k * stack.cols + first;
    if (stack.cols - first < kStrip) {
      for (int i = 0; i < kStrip; ++i) to[i] = i < stack.cols - first ? at(k, first + i) : kNaN;
    } else if (single) {
      for (int i = 0; i < kStrip; ++i) to[i] = static_cast<const float*>(stack.data)[place + i];
    } else {
      __builtin_memcpy(to, static_cast<const double*>(stack.data) + place, kStrip * sizeof *to);
    }
  }
};

struct Strip {
  int first = 0;
  Columns<Doubles> exact;  // x, then y
  Columns<Floats> rough;   // u, v, ‖u‖² and ‖v‖²

  explicit Strip(int entries) : exact(entries), rough(entries + 2) {}

  void load(const Side& x, const Side& y, int start) {
    first = start;
    load(x, 0, exact.rows()), load(y, x.stack.rows, exact.rows() + 1);
  }

 private:
  void load(const Side& z, int top, int norms) {
    const double inverse = 1 / z.unit();
    for (int c = 0; c < rough.cols(); ++c) rough(norms, c) = 0.0;
    for (int k = 0; k < z.stack.rows; ++k) {
      z.read(k, first, exact.row(top + k));
      const double *from = exact.row(top + k), centre = z.centre[k];
      float* to = rough.row(top + k);
      for (int i = 0; i < kStrip; ++i) to[i] = static_cast<float>((from[i] - centre) * inverse);
      for (int c = 0; c < rough.cols(); ++c) rough(norms, c) = fma(rough(top + k, c), rough(top + k, c), rough(norms, c));
    }
  }
};

class Hunt {
 public:
  explicit Hunt(const Job& job)
      : x_(job, 0), y_(job, 1), inputs_(x_.stack.rows), entries_(inputs_ + y_.stack.rows), own_(entries_),
        other_(entries_), weighted_(entries_ + 3) {}

  double level = -1;  // the largest squared slope so far
  int pair[2] = {0, 0};

  void pair_strip(int first) {
    const double ceiling = y_.size > 0 ? kInfinity : 0;
    own_.load(x_, y_, first);
    weigh();
    for (long long next = first; next < x_.stack.cols && level < ceiling; next += kStrip) {
      other_.load(x_, y_, next);
      for (int row = 0; row < kStrip && row < x_.stack.cols - next; row += kTileRows) {
        const double before = level;
        for (int vector = 0; vector < weighted_.cols(); vector += kTileVectors) screen(row, vector);
        if (level > before) weigh();
      }
    }
  }

 private:
  // The factors that turn another strip's `rough` into b‖Δv‖² − a‖Δu‖², plus a bound on its error.
  // The last row is the term that needs no factor. The slack is twice what _steepest.py allows for
  // the sum, as the norms too are summed in float32.
  void weigh() {
    const double slope = __builtin_sqrt(level > 0 ? level : 0) * (x_.unit() / y_.unit()), square = slope * slope;
    const double a = square < 1 ? square : 1, b = square > 1 ? 1 / square : 1;
    const double slack = (2.0 * entries_ + 24) * Floats::kEps, underflow = (entries_ + 8.0) * Floats::kTiny;
    const Floats of_uu = -(1 - slack) * a, of_vv = (1 + slack) * b;
    for (int k = 0; k < entries_; ++k) {
      const Floats factor = k < inputs_ ? 2 * a : -2 * b;
      for (int c = 0; c < weighted_.cols(); ++c) weighted_(k, c) = factor * own_.rough(k, c);
    }
    for (int c = 0; c < weighted_.cols(); ++c) {
      weighted_(entries_, c) = of_uu, weighted_(entries_ + 1, c) = of_vv;
      weighted_(entries_ + 2, c) = of_uu * own_.rough(entries_, c) + of_vv * own_.rough(entries_ + 1, c) + underflow;
    }
  }

  SAFEGAP_INLINE void screen(int row, int vector) {
    Floats excess[kTileVectors][kTileRows];
    SAFEGAP_UNROLL for (int c = 0; c < kTileVectors; ++c)
      SAFEGAP_UNROLL for (int r = 0; r < kTileRows; ++r) excess[c][r] = weighted_(entries_ + 2, vector + c);
    const Floats* left = &weighted_[vector];
    const float* right = other_.rough.row(0) + row;
    for (int k = entries_ + 2; k > 0; --k, left += weighted_.cols(), right += kStrip)
      SAFEGAP_UNROLL for (int r = 0; r < kTileRows; ++r) {
        const Floats factor = Floats::of(right[r] - Floats::Raw{});
        SAFEGAP_UNROLL for (int c = 0; c < kTileVectors; ++c) excess[c][r] = fma(left[c], factor, excess[c][r]);
      }
    unsigned suspects = 0;
    SAFEGAP_UNROLL for (int c = 0; c < kTileVectors; ++c) {
      Flags<Floats> may_win = excess[c][0] >= 0.0;  // never for NaN
      SAFEGAP_UNROLL for (int r = 1; r < kTileRows; ++r) may_win |= excess[c][r] >= 0.0;
      suspects |= unsigned(any(may_win)) << c;
    }
    for (; suspects; suspects &= suspects - 1) measure(row, 2 * (vector + __builtin_ctz(suspects)));
  }

  // Some rows against two vectors of columns, from their differences.
  using Sums = Matrix<Doubles, kTileRows, 2>;

  SAFEGAP_INLINE Sums squared_distances(int row, int vector, int begin, int end) const {
    Sums sums;
    SAFEGAP_UNROLL for (int i = 0; i < sums.count(); ++i) sums[i] = 0.0;
    for (int k = begin; k < end; ++k)
      for_entries<kTileRows, 2>(kTileRows, 2, SAFEGAP_ENTRY(r, c) {
        const Doubles difference = own_.exact(k, vector + c) - other_.exact.row(k)[row + r];
        sums(r, c) = fma(difference, difference, sums(r, c));
      });
    return sums;
  }

  SAFEGAP_OUTLINE void measure(int row, int vector) {
    const Sums run = squared_distances(row, vector, 0, inputs_), rise = squared_distances(row, vector, inputs_, entries_);
    for_entries<kTileRows, 2>(kTileRows, 2, SAFEGAP_ENTRY(r, c) {
      const Doubles slopes = rise(r, c) / run(r, c);
      if (any(slopes > level)) note(slopes, other_.first + row + r, own_.first + (vector + c) * Doubles::kLanes);
    });
  }

  SAFEGAP_OUTLINE void note(Doubles slopes, int row, int column) {
    for (int lane = 0; lane < Doubles::kLanes; ++lane)
      if (slopes[lane] > level) level = slopes[lane], pair[0] = column + lane, pair[1] = row;
  }

  const Side x_, y_;
  const int inputs_, entries_;
  Strip own_, other_;
  Columns<Floats> weighted_;
};

}  // namespace

void run_steepest(const Job& job, Supply& supply) {
  Hunt hunt(job);
  for (long long begin, end; take(supply, begin, end);)
    for (long long task = begin; task < end; ++task) {
      const double before = hunt.level;
      hunt.pair_strip(task * kStrip);
      const double slope = hunt.level > before ? __builtin_sqrt(hunt.level) : -1;
      if (job.single) static_cast<float*>(job.out[0].data)[task] = slope;
      else static_cast<double*>(job.out[0].data)[task] = slope;
      for (int i = 0; i < 2; ++i) static_cast<int*>(job.out[1 + i].data)[task] = hunt.pair[i];
    }
}

}  // namespace safegap::SAFEGAP_ISA
