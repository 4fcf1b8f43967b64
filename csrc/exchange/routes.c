/* Tells the host the routes. */
#include "routes.h"

Route ipu_route(int32_t sender, int32_t receiver) {
    int from = physical_tile(sender), to = physical_tile(receiver);
    int select = send_to_select(from, to);
    return (Route){from, direction_to(from, to), select, select + select_to_store(to)};
}

void ipu_physical_tiles(uint32_t *numbers) {
    for (int tile = 0; tile < FABRIC_TILES; tile++)
        numbers[tile] = (uint32_t)physical_tile(tile);
}
