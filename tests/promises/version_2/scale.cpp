#include <poplar/Vertex.hpp>

struct Scale : poplar::Vertex {
  poplar::InOut<poplar::Vector<float>> x;
  float factor;

  void compute() {
    for (float &element : x)
      element *= factor;
  }
};
