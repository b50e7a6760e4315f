#include "system.hpp"

#include <aclapi.h>
#include <io.h>
#include <shellapi.h>

#include <algorithm>
#include <cstring>
#include <memory>

namespace tool {
namespace {

constexpr FileMode read_write_for_all = 0666;
constexpr FileMode read_write_for_owner = 0600;
constexpr FileMode readable_by_others = 0044;

struct LocalDeleter {
    void operator()(void* memory) const { LocalFree(memory); }
};
/// A security descriptor. A file that is made without one gets the rights that its folder passes on.
using Rights = std::unique_ptr<void, LocalDeleter>;

Error windows_error(DWORD code, const std::string& subject) {
    return uv_error(uv_translate_sys_error(static_cast<int>(code)), subject);
}

std::wstring widen(const std::string& text) {
    const int size = static_cast<int>(text.size());
    std::wstring wide(text.size(), L'\0');
    wide.resize(static_cast<std::size_t>(MultiByteToWideChar(CP_UTF8, 0, text.data(), size, wide.data(), size)));
    return wide;
}

std::string narrow(std::wstring_view wide) {
    constexpr std::size_t max_bytes_per_unit = 3;
    std::string text(wide.size() * max_bytes_per_unit, '\0');
    const int size = WideCharToMultiByte(CP_UTF8, 0, wide.data(), static_cast<int>(wide.size()), text.data(),
                                         static_cast<int>(text.size()), nullptr, nullptr);
    text.resize(static_cast<std::size_t>(size));
    return text;
}

Rights rights_of_this_user_alone() {
    std::wstring user = L"CURRENT_USER";
    EXPLICIT_ACCESS_W entry{};
    BuildExplicitAccessWithNameW(&entry, user.data(), FILE_ALL_ACCESS, GRANT_ACCESS, NO_INHERITANCE);
    ULONG size = 0;
    PSECURITY_DESCRIPTOR made = nullptr;
    const DWORD status = BuildSecurityDescriptorW(nullptr, nullptr, 1, &entry, 0, nullptr, nullptr, &size, &made);
    if (status != ERROR_SUCCESS) throw windows_error(status, "the rights of a private file");
    Rights rights(made);
    // Otherwise the folder would add its own entries.
    if (SetSecurityDescriptorControl(made, SE_DACL_PROTECTED, SE_DACL_PROTECTED) == 0) {
        throw windows_error(GetLastError(), "the rights of a private file");
    }
    return rights;
}

/// A copy that not all may read is for this user alone. Any other has the rights of `replaced`, or of the folder.
Rights rights_for_copy(FileMode mode, const std::string& replaced) {
    if ((mode & readable_by_others) != readable_by_others) return rights_of_this_user_alone();
    if (!path_exists(replaced)) return nullptr;
    PSECURITY_DESCRIPTOR found = nullptr;
    const DWORD status = GetNamedSecurityInfoW(widen(replaced).c_str(), SE_FILE_OBJECT, DACL_SECURITY_INFORMATION,
                                               nullptr, nullptr, nullptr, nullptr, &found);
    return status == ERROR_SUCCESS ? Rights(found) : rights_of_this_user_alone();
}

bool stands_for_all_users(PSID account) {
    constexpr std::array groups{WinWorldSid, WinAuthenticatedUserSid, WinBuiltinUsersSid};
    return std::ranges::any_of(groups, [&](WELL_KNOWN_SID_TYPE group) { return IsWellKnownSid(account, group) != 0; });
}

bool lets_all_users_read(ACL& list) {
    constexpr ACCESS_MASK reading = FILE_READ_DATA | GENERIC_READ | GENERIC_ALL;
    for (DWORD index = 0; index < list.AceCount; ++index) {
        void* found = nullptr;
        if (GetAce(&list, index, &found) == 0) return false;
        auto& entry = *static_cast<ACCESS_ALLOWED_ACE*>(found);
        if ((entry.Header.AceFlags & INHERIT_ONLY_ACE) != 0 || (entry.Mask & reading) == 0) continue;
        // The first entry that fits a user decides, so any other kind of entry may keep somebody out.
        if (entry.Header.AceType != ACCESS_ALLOWED_ACE_TYPE) return false;
        if (stands_for_all_users(&entry.SidStart)) return true;
    }
    return false;
}

/// Unlike FILE_FLAG_DELETE_ON_CLOSE, this choice can be taken back.
bool set_delete_on_close(HANDLE handle, bool deletes) {
    FILE_DISPOSITION_INFO choice{static_cast<BOOLEAN>(deletes)};
    return SetFileInformationByHandle(handle, FileDispositionInfo, &choice, sizeof choice) != 0;
}

bool rename_open_file(HANDLE handle, const Destination& destination) {
    const std::wstring path = widen(destination.path());
    const std::size_t path_size = path.size() * sizeof(wchar_t);
    std::vector<std::byte> memory(sizeof(FILE_RENAME_INFO) + path_size);
    auto* request = reinterpret_cast<FILE_RENAME_INFO*>(memory.data());
    request->ReplaceIfExists = static_cast<BOOLEAN>(destination.may_replace);
    request->FileNameLength = static_cast<DWORD>(path_size);
    std::memcpy(memory.data() + offsetof(FILE_RENAME_INFO, FileName), path.data(), path_size);
    return SetFileInformationByHandle(handle, FileRenameInfo, request, static_cast<DWORD>(memory.size())) != 0;
}

} // namespace

// The words of `main` have lost every letter that the system's code page lacks.
std::vector<std::string> read_command_line(std::span<char*> /*words_of_main*/) {
    int count = 0;
    const std::unique_ptr<LPWSTR, LocalDeleter> wide(CommandLineToArgvW(GetCommandLineW(), &count));
    std::vector<std::string> words;
    for (const LPCWSTR word : std::span(wide.get(), static_cast<std::size_t>(count))) words.push_back(narrow(word));
    return words;
}

// The reads and writes of Windows wait by themselves.
void wait_until(Readiness /*wanted*/, const File& /*file*/) {}

bool stores_bytes(const File& file) {
    return GetFileType(uv_get_osfhandle(file.descriptor())) == FILE_TYPE_DISK;
}

void send_end_of_file(const File& output) {
    HANDLE handle = uv_get_osfhandle(output.descriptor());
    if (GetFileType(handle) != FILE_TYPE_PIPE) return; // a socket has that type too
    if (shutdown(reinterpret_cast<SOCKET>(handle), SD_SEND) == 0 || WSAGetLastError() != WSAENOTSOCK) return;
    // A parent may give one handle for several standard files.
    if (handle == GetStdHandle(STD_INPUT_HANDLE) || handle == GetStdHandle(STD_ERROR_HANDLE)) return;
    const File null_device = File::open(R"(\\.\NUL)", UV_FS_O_WRONLY);
    _dup2(null_device.descriptor(), output.descriptor());
}

// Windows has no inetd.
bool is_standard_error_a_connection() {
    return false;
}

FileMode mode_for_copy(const File& file) {
    ACL* list = nullptr;
    PSECURITY_DESCRIPTOR found = nullptr;
    const DWORD status = GetSecurityInfo(uv_get_osfhandle(file.descriptor()), SE_FILE_OBJECT, DACL_SECURITY_INFORMATION,
                                         nullptr, nullptr, &list, nullptr, &found);
    if (status != ERROR_SUCCESS) return read_write_for_owner;
    const Rights owner_of_list(found);
    return !list || lets_all_users_read(*list) ? read_write_for_all : read_write_for_owner;
}

File create_temporary_file(const Destination& destination, const std::string& hidden_path) {
    const Rights rights = rights_for_copy(destination.mode, destination.path());
    SECURITY_ATTRIBUTES attributes{sizeof(attributes), rights.get(), FALSE};
    // The file is removed by its name while it is open.
    constexpr DWORD sharing = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE;
    constexpr DWORD access = GENERIC_WRITE | DELETE;
    HANDLE handle = CreateFileW(widen(hidden_path).c_str(), access, sharing, &attributes, CREATE_NEW, 0, nullptr);
    if (handle == INVALID_HANDLE_VALUE) throw windows_error(GetLastError(), destination.name);
    // If this fails, the file is still removed after any failure that this process outlives.
    set_delete_on_close(handle, true);
    return {destination.name, uv_open_osfhandle(handle)};
}

void give_name(const File& file, const Destination& destination, const std::string& hidden_path) {
    file.sync();
    destination.check_name_is_free();
    const Rights rights = destination.may_replace ? rights_for_copy(destination.mode, destination.path()) : nullptr;
    HANDLE handle = uv_get_osfhandle(file.descriptor());
    if (!set_delete_on_close(handle, false)) throw windows_error(GetLastError(), destination.name);
    if (rights && SetFileSecurityW(widen(hidden_path).c_str(), DACL_SECURITY_INFORMATION, rights.get()) == 0) {
        throw windows_error(GetLastError(), destination.name);
    }
    if (!rename_open_file(handle, destination)) throw windows_error(GetLastError(), destination.name);
}

// Closing a handle reports nothing about its writes.
void try_closing(const File& /*file*/) {}

// Flushing a file also writes its entry in the folder.
void sync_name(const File& file, const std::string& /*folder*/) {
    file.sync();
}

} // namespace tool
