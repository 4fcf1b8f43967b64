/* Five algorithms whose branches depend on their data. Each is one worker's share of the work.
 * This is C for the peers and C++ for the codelets, and branching.S has the same in assembly. */
enum { HAYSTACK = 2000, COLUMNS = 512, MOST_STEPS = 200 };

static inline void sort(const unsigned *a, const unsigned *b, unsigned *items, int n) {
    for (int sorted = 1; sorted < n; sorted++) {
        unsigned item = items[sorted];
        int at = sorted;
        for (; at > 0 && item < items[at - 1]; at--)
            items[at] = items[at - 1];
        items[at] = item;
    }
}

static inline void search(const unsigned *haystack, const unsigned *needles, unsigned *places,
                          int n) {
    for (int i = 0; i < n; i++) {
        unsigned first = 0, end = HAYSTACK;
        while (first < end) {
            unsigned middle = (first + end) / 2;
            if (haystack[middle] < needles[i])
                first = middle + 1;
            else
                end = middle;
        }
        places[i] = first;
    }
}

static inline int larger(int x, int y) { return x > y ? x : y; }

/* Smith-Waterman, keeping only the last row of scores. */
static inline void align(const unsigned char *a, const unsigned char *b, int *scores, int n) {
    for (int row = 0; row < n; row++) {
        int corner = 0, score = 0;
        for (int column = 0; column < n; column++) {
            int above = scores[column];
            if (a[row] == b[column])
                score = corner + 3;
            else
                score = larger(larger(larger(score, above), corner) - 1, 0);
            scores[column] = score;
            corner = above;
        }
    }
}

/* The vector comes first in `data`, and then a column and a value for each entry of the matrix.
 * Each row is its first entry and its length. */
static inline void spmv(const unsigned *data, const unsigned *rows, float *sums, int n) {
    const float *reals = (const float *)data;
    for (int row = 0; row < n; row++) {
        unsigned at = COLUMNS + 2 * rows[2 * row];
        float sum = 0;
        for (unsigned left = rows[2 * row + 1]; left; left--, at += 2)
            sum += reals[at + 1] * reals[data[at]];
        sums[row] = sum;
    }
}

static inline void mandelbrot(const float *reals, const float *imaginaries, unsigned *spare,
                              int n) {
    for (int i = 0; i < n; i++) {
        float x = 0, y = 0;
        unsigned steps = MOST_STEPS;
        while (x * x + y * y <= 4) {
            float product = x * y;
            x = x * x - y * y + reals[i];
            y = product + product + imaginaries[i];
            if (!steps)
                break;
            steps--;
        }
        spare[i] = steps;
    }
}

/* Each has a name, its three types, and the items of `a` and of `b` for each item of the result. */
#define EACH_ALGORITHM(X)                                                                          \
    X(sort, unsigned, unsigned, unsigned, 0, 0)                                                    \
    X(search, unsigned, unsigned, unsigned, 0, 1)                                                  \
    X(align, unsigned char, unsigned char, int, 1, 1)                                              \
    X(spmv, unsigned, unsigned, float, 0, 2)                                                       \
    X(mandelbrot, float, float, unsigned, 1, 1)
