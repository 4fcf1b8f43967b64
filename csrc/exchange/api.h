/* This is the interface to Mk2's exchange. cffi reads this file too, so it holds declarations
 * alone. A tile is known by its logical number, unless it is called physical. */

enum { FABRIC_TILES = 1472, NO_SOURCE = 1600 };

/* These are the operands of `sync`. The last hands the tile back to the host. */
enum SyncZone { SYNC_LOCAL = 0, SYNC_SAT_OUT = 1, SYNC_CHIP = 3, SYNC_HOST = 7 };

/* Routes */

/* A word that is sent in the sender's cycle t passes the receiver's multiplexer in the receiver's
 * cycle t + `select`, and is stored in its cycle t + `store`. */
typedef struct {
    int32_t source; /* the sender's physical number */
    int32_t direction, select, store;
} Route;

Route ipu_route(int32_t sender, int32_t receiver);

/* Writes the physical numbers of a chip's FABRIC_TILES tiles. */
void ipu_physical_tiles(uint32_t *numbers);

/* Execution */

enum PortEventKind { PORT_SEND, PORT_SELECT, PORT_POINT };

/* A PortEvent is one effect of an exchange instruction. Cycle 0 is the first after the sync. */
typedef struct {
    int64_t cycle;
    uint32_t pc;
    uint32_t value; /* the address of the first word sent, the source, or the receive pointer */
    uint16_t words;
    uint8_t kind, direction;
} PortEvent;

/* A Port joins a tile to the fabric, and holds the tile's events until they are delivered. */
typedef struct Port {
    int64_t origin; /* the tile's clock in cycle 0 */
    PortEvent *events;
    int64_t count, capacity;
    uint32_t next_word, direction; /* where sendoff and sendpic go on from */
} Port;

enum MishapKind {
    MISHAP_NONE,
    MISHAP_NO_SUCH_SOURCE,
    MISHAP_NOTHING_SENT,
    MISHAP_WRONG_DIRECTION,
    MISHAP_NO_POINTER,
    MISHAP_UNMAPPED,
    MISHAP_BANK_CLASH,
    MISHAP_FETCH_CLASH,
    MISHAP_LEFT_EARLY
};

/* A Mishap is the first point of an exchange at which the chip would go wrong. */
typedef struct {
    int32_t kind, tile;
    int64_t cycle;
    uint32_t pc, address, other_address;
    int32_t sender;
    int64_t selection; /* which of the tile's events chose the source */
} Mishap;

/* Runs the fabric, cycle by cycle, over the events of one chip's tiles, which have all stopped.
 * Returns 0 if the host has no memory for that. */
int64_t ipu_deliver(Chip *chip, int64_t first_tile, int64_t tiles, Mishap *mishap);

/* Frees every port's events. */
void ipu_clear_ports(Chip *chip);

/* Lets each tile that waits for the exchange go on at its entry of `cycles`, unless that is -1. */
void ipu_release(Chip *chip, const int64_t *cycles);

/* Compilation */

typedef struct Schedule Schedule;

/* These are a schedule's totals for one tile. */
typedef struct {
    int64_t cycles, words_sent, words_received, code_words;
} PortTotals;

/* Schedules moves within chips, which `order` sorts by sender, rough size and address. A move takes
 * the whole words that it touches. The code's addresses count from `origin`, which both base
 * registers must hold. Returns NULL if the host has no memory. */
Schedule *ipu_schedule(const Move *moves, const int64_t *order, int64_t count, int64_t tiles,
                       int64_t chip_tiles, uint32_t interleaved_base, uint32_t origin);
void ipu_free_schedule(Schedule *schedule);

/* Fills in the totals of every tile. */
void ipu_schedule_totals(const Schedule *schedule, PortTotals *totals);

/* Writes a tile's exchange code, unless `code` is NULL, and returns how many words it has. It must
 * run at a multiple of 8 bytes. */
int64_t ipu_emit_exchange(const Schedule *schedule, int64_t tile, uint32_t *code);
