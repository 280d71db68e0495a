/// The version of the service that both apps use. The plugin generates it from notes.service.json.
public typealias Notes = NotesV1
