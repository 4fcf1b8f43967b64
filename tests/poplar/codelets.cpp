#include <poplar/Vertex.hpp>
using namespace poplar;

template <class T> struct Scale : Vertex {
    InOut<Vector<T>> x;
    Input<T> factor;
    T offset;
    void compute() {
        for (unsigned i = 0; i < x->size(); i++)
            (*x)[i] = x[i] * *factor + offset;
    }
};
template struct Scale<float>;

struct WeightedRows : Vertex {
    Vector<Input<Vector<float>>> rows;
    Vector<float> weights;
    Output<float> sum;
    void compute() {
        float total = 0;
        for (unsigned row = 0; row < rows.size(); row++)
            for (float each : rows[row])
                total += weights[row] * each;
        *sum = total;
    }
};

struct Faults : Vertex {
    unsigned address;
    void compute() { *reinterpret_cast<volatile int *>(address) = 1; }
};

struct Spins : Vertex {
    volatile unsigned stop;
    void compute() {
        while (!stop) {
        }
    }
};
