// The algorithms of branching.h as codelets.
#include <poplar/Vertex.hpp>

#include "branching.h"

using namespace poplar;

#define DEFINE_VERTEX(name, A, B, Out, a_step, b_step)                                             \
    class Vertex_##name : public MultiVertex {                                                     \
      public:                                                                                      \
        Input<Vector<A, VectorLayout::ONE_PTR>> a;                                                 \
        Input<Vector<B, VectorLayout::ONE_PTR>> b;                                                 \
        InOut<Vector<Out, VectorLayout::ONE_PTR>> out;                                             \
        unsigned n;                                                                                \
                                                                                                   \
        void compute(unsigned worker) {                                                            \
            unsigned at = worker * n;                                                              \
            name(&a[a_step * at], &b[b_step * at], &out[at], n);                                   \
        }                                                                                          \
    };
EACH_ALGORITHM(DEFINE_VERTEX)
