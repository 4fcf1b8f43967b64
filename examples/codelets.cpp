// Four codelets, as they would be written for Poplar. `make demo` profiles the first:
//
//   ipusim run examples/codelets.cpp -e Softmax -f 'x=[1000]:random' -f 'y=[1000]' --profile

#include <cmath>
#include <ipu_vector_math>
#include <poplar/Vertex.hpp>

using namespace poplar;

// One worker turns scores into probabilities.
class Softmax : public Vertex {
public:
  Input<Vector<float>> x;
  Output<Vector<float>> y;

  void compute() {
    float largest = x[0];
    for (float score : x)
      largest = std::fmax(largest, score);

    float total = 0;
    for (unsigned i = 0; i < x.size(); ++i) {
      const float weight = std::exp(x[i] - largest);
      y[i] = weight;
      total += weight;
    }

    const float scale = 1 / total;
    for (float &weight : y)
      weight *= scale;
  }
};

// Six workers scale a vector. Each takes whole words, since a tile cannot store half of one.
template <typename T> class Scale : public MultiVertex {
public:
  InOut<Vector<T, VectorLayout::SPAN, 8>> x;
  T factor;

  void compute(unsigned worker) {
    constexpr unsigned perWord = 4 / sizeof(T);
    for (unsigned start = worker * perWord; start < x.size(); start += numWorkers() * perWord) {
      for (unsigned i = start; i < start + perWord && i < x.size(); ++i)
        x[i] *= factor;
    }
  }
};

template class Scale<float>;
template class Scale<half>;

// One step of the heat equation on a grid whose border stays as it is. Workers share the rows.
class Heat : public MultiVertex {
public:
  Vector<Input<Vector<float>>> before;
  Vector<InOut<Vector<float>>> after;
  float rate;

  void compute(unsigned worker) {
    const float alpha = rate;
    for (unsigned row = 1 + worker; row + 1 < before.size(); row += numWorkers()) {
      const auto &above = before[row - 1];
      const auto &here = before[row];
      const auto &below = before[row + 1];
      for (unsigned i = 1; i + 1 < here.size(); ++i) {
        const float around = above[i] + below[i] + here[i - 1] + here[i + 1];
        after[row][i] = here[i] + alpha * (around - 4 * here[i]);
      }
    }
  }
};

// The distance between two vectors of halves, four lanes at a time, summed in floats.
class Distance : public Vertex {
public:
  Input<Vector<half, VectorLayout::SPAN, 8>> a;
  Input<Vector<half, VectorLayout::ONE_PTR, 8>> b;
  Output<float> distance;

  void compute() {
    const auto *first = reinterpret_cast<const half4 *>(a.data());
    const auto *second = reinterpret_cast<const half4 *>(b.data());
    const unsigned groups = a.size() / 4;

    float2 sums = {0, 0};
    for (unsigned i = 0; i < groups; ++i) {
      const half4 difference = first[i] - second[i];
      sums += ipu::sum(difference * difference);
    }

    float total = sums[0] + sums[1];
    for (unsigned i = 4 * groups; i < a.size(); ++i) {
      const float difference = a[i] - b[i];
      total += difference * difference;
    }

    *distance = ipu::sqrt(total);
  }
};
