#include <poplar/HalfFloat.hpp>
#include <poplar/Vertex.hpp>
#include <ipudef.h>
using namespace poplar;

template <typename T> class Scale : public MultiVertex {
public:
  InOut<Vector<T>> x;
  T factor;
  void compute(unsigned worker) {
    for (unsigned i = worker; i < x.size(); i += numWorkers())
      x[i] *= factor; // scale
  }
};
template class Scale<float>;
template class Scale<int>;

struct Point {
  unsigned char tag;
  float place[2];
};

class Members : public Vertex {
public:
  bool negate;
  unsigned short counts[3];
  Point origin;
  half weight;
  Input<float> offset;
  Input<Vector<Point>> points;
  Input<Vector<float2>> pairs;
  Output<Vector<float, VectorLayout::ONE_PTR>> out;
  void compute() {
    out[0] = negate ? -*offset : *offset;
    out[1] = counts[0] + 10 * counts[2];
    out[2] = origin.tag + origin.place[1];
    out[3] = weight;
    out[4] = points.size() + points[1].place[0];
    out[5] = pairs.size() + pairs[1][1];
  }
};

class Rows : public Vertex {
public:
  Vector<Input<Vector<float>>> rows;
  Input<VectorList<float, VectorListLayout::COMPACT_DELTAN>> list;
  Vector<Output<float>> sums;
  void compute() {
    for (unsigned r = 0; r < rows.size(); ++r) {
      float sum = 0;
      for (float value : rows[r]) sum += value;
      for (unsigned i = 0; i < list[r].size(); ++i) sum += 100 * list[r][i];
      sums[r] = sum;
    }
  }
};

class [[poplar::constraint("elem(*a) != elem(*b)")]] Placed : public Vertex {
public:
  Input<Vector<float, VectorLayout::ONE_PTR, 64>> a;
  Output<Vector<float, VectorLayout::SPAN, 8>> b;
  Input<Vector<half, VectorLayout::ONE_PTR, 8, true>> c;
  void compute() { b[0] = a[0]; }
};

class Gather : public Vertex {
public:
  Input<Vector<unsigned>> from;
  Output<Vector<unsigned>> to;
  unsigned source, destination;
  void compute() {
    unsigned value = from[source]; // load
    to[destination] = value; // store
  }
};
