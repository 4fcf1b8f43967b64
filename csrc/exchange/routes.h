/* Says where Mk2's tiles lie, and times the routes between them. The arguments are physical tile
 * numbers. docs/reference/exchange.md gives the formulas and their sources. */
#pragma once

#include "../state.h"

enum { ROW_TILES = 64, SIDE_COLUMNS = 8, ISLAND_TILES = 4 };
enum { ISLAND_ROWS = FABRIC_TILES / ROW_TILES, COLUMN_TILES = ISLAND_ROWS * ISLAND_TILES };
enum { EASTWARD = 1, WESTWARD = 2, BOTH_WAYS = 3 };

/* Every word is stored between this many cycles after it was sent, by the two tiles' clocks. */
enum { MIN_LATENCY = 18, MAX_LATENCY = 164 };

/* Logical numbers run out from the spine and back in each column, two tiles to an island. */
INLINE int physical_tile(int logical) {
    int column = logical / COLUMN_TILES, step = logical % COLUMN_TILES / 2;
    int is_returning = step >= ISLAND_ROWS;
    int row = is_returning ? 2 * ISLAND_ROWS - 1 - step : step;
    return ROW_TILES * row + ISLAND_TILES * column + 2 * (logical % 2) + is_returning;
}

INLINE int island_row(int tile) { return tile / ROW_TILES; }
INLINE int side_of(int tile) { return tile % ROW_TILES / (ISLAND_TILES * SIDE_COLUMNS); }

/* Returns the column from the west edge. They are numbered eastward on one side, and then back. */
INLINE int column_of(int tile) {
    int column = tile % ROW_TILES / ISLAND_TILES;
    return side_of(tile) ? 2 * SIDE_COLUMNS - 1 - column : column;
}

INLINE int spine_distance(int sender, int receiver) {
    static const int8_t taps[2][ISLAND_TILES] = {{1, 5, 2, 4}, {5, 1, 4, 2}};
    int entry = column_of(sender) + (side_of(sender) ^ sender % 2);
    return 6 * (column_of(receiver) - entry) + taps[side_of(receiver)][receiver % ISLAND_TILES];
}

INLINE int direction_to(int sender, int receiver) {
    return spine_distance(sender, receiver) > 0 ? EASTWARD : WESTWARD;
}

/* Returns the cycles from sending a word until it passes the receiver's multiplexer. They may be
 * negative, because the tiles leave the sync at different times. */
INLINE int send_to_select(int sender, int receiver) {
    int along_spine = __builtin_abs(spine_distance(sender, receiver));
    int rows = 2 * (island_row(sender) - island_row(receiver));
    int columns = (side_of(receiver) ? 3 : 5) * (column_of(sender) - column_of(receiver));
    int crossing = side_of(sender) && !side_of(receiver) ? 16 : 0;
    return along_spine + rows + columns + crossing - 30;
}

INLINE int select_to_store(int receiver) { return 52 + 2 * island_row(receiver); }
