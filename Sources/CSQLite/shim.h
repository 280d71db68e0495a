#include <sqlite3.h>
#include <stdbool.h>

// Swift cannot call a variadic function.
static inline void ak_checkpoint_on_close(sqlite3 *database, bool checkpoints) {
    sqlite3_db_config(database, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, !checkpoints, (int *)0);
}

// Keeps SQL from handing pointers to the full-text search, and from corrupting the database by design.
static inline void ak_distrust_sql(sqlite3 *database) {
    sqlite3_db_config(database, SQLITE_DBCONFIG_ENABLE_FTS3_TOKENIZER, 0, (int *)0);
    sqlite3_db_config(database, SQLITE_DBCONFIG_DEFENSIVE, 1, (int *)0);
}
