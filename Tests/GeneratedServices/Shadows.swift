// The plugin generates the rest of this module, so building it tests that the code compiles.
// An app's own types may have names like these, and the generated code must not take them for the library's.

enum Application {}
enum Attachment {}
enum Data {}
enum Duration {}
enum Error {}
enum Foreground {}
enum Receipt {}
enum Reply {}
enum Request {}
enum Result {}
enum ServiceError {}
enum Subscription {}
enum Value {}
