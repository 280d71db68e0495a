/// The JSON files in this folder, which Package.swift compiles in.
package let builtInDefinitionFiles: [[UInt8]] = [
    PackageResources.clipboard_1_0_0_0_json,
    PackageResources.credentials_1_0_0_0_json,
    PackageResources.create_calendar_item_1_0_0_0_json,
    PackageResources.edit_file_1_0_0_0_json,
    PackageResources.greetings_1_0_0_json,
    PackageResources.open_url_http_1_0_0_0_json,
    PackageResources.save_edited_file_1_0_0_0_json,
    PackageResources.save_edited_file_1_0_0_1_json,
    PackageResources.send_email_1_0_0_0_json,
    PackageResources.transfer_file_1_0_0_0_json,
]
