#include <sqlite3.h>
#include <stdbool.h>

// Swift cannot call a variadic function.
static inline void ak_checkpoint_on_close(sqlite3 *database, bool checkpoints) {
    sqlite3_db_config(database, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, !checkpoints, (int *)0);
}
