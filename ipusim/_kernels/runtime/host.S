// Routines that the host serves. Each is a trap at its own symbol, from a worker or the supervisor.
// The host reads the arguments from the stopped tile, and resumes it only after `trap 1`.

#include "routine.h"

ROUTINE printf
  trap 1
  br $lr
END printf

ROUTINE puts
  trap 1
  br $lr
END puts

ROUTINE putchar
  trap 1
  br $lr
END putchar

ROUTINE abort
  trap 0
  bri abort
END abort

// A vertex has no process to end, so this stops the tile as abort does.
ROUTINE exit
  trap 0
  bri exit
END exit

ROUTINE __assert_fail
  trap 0
  bri __assert_fail
END __assert_fail

ROUTINE _stackoverflow
  trap 0
  bri _stackoverflow
END _stackoverflow
