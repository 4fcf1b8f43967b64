// The vertex state of the kernels that compute out = x @ w.T on one tile, in 32-bit words.
//
// The summed axis is cut into panels of 32 bytes (32 of FP8, 16 halves or 8 words), and the columns of the
// result into groups as wide as the kernel.
//
//   x    [batches][rows][panels][32 bytes] or [batches][panels][rows][32 bytes], by the strides
//   w    [batches][panels][groups * width][32 bytes]
//   out  [batches][rows][groups * width]

#define STATE_X 0
#define STATE_W 1
#define STATE_OUT 2
#define STATE_BATCHES 3
#define STATE_ROWS 4
#define STATE_PANELS 5
#define STATE_GROUPS 6
#define STATE_ROW_STRIDE 7   // of x, in 8-byte words
#define STATE_PANEL_STRIDE 8 // of x, in 8-byte words
#define STATE_ACCUMULATE 9   // not 0: add to what out holds

// These follow from the above. They shorten the workers' set-up in the AMP kernel.
#define STATE_SHARE 10          // ceil(rows / 6)
#define STATE_X_ROW_BYTES 11
#define STATE_PANEL_BYTES 12
#define STATE_OUT_ROW_BYTES 13
#define STATE_PACKED_STRIDES 14 // from the last word of a row to the next row: of x, then of out
