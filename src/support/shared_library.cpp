// Vendor libraries, loaded at run time.
#include "support/shared_library.hpp"

#include <dlfcn.h>
#include <link.h>
#include <sys/mman.h>

#include <atomic>
#include <cerrno>
#include <cstring>
#include <filesystem>

#include "support/file.hpp"
#include "support/settings.hpp"
#include "support/text.hpp"

namespace weft::detail {
namespace {

/// An empty folder name stands for the loader's own search path.
std::vector<std::string> search_folders(Vendor vendor) {
  if (vendor == Vendor::host) return {""};
  const bool is_nvidia = vendor == Vendor::nvidia;
  std::vector<std::string> folders;
  if (const auto root = setting(is_nvidia ? "CUDA_HOME" : "ROCM_PATH"))
    folders = {*root + "/lib64", *root + "/lib"};
  folders.insert(folders.end(), {"", is_nvidia ? "/usr/local/cuda/lib64" : "/opt/rocm/lib"});
  return folders;
}

std::string path_in(const std::string& folder, const std::string& name) {
  return folder.empty() ? name : text("{}/{}", folder, name);
}

/// The loader returns the library that it already has for a path it has seen, and descriptor
/// numbers are reused. So each load gets a new path, by writing a counter's bits as `./` and `/`.
std::string unique_path(int descriptor) {
  static std::atomic<std::uint64_t> loads = 0;
  std::string path = "/proc/self/fd/";
  for (std::uint64_t bits = ++loads; bits != 0; bits /= 2) path += bits % 2 == 0 ? "/" : "./";
  return path + std::to_string(descriptor);
}

template <class Record>
Record elf_record(const std::string& binary, std::size_t offset) {
  Record record{};
  binary.copy(reinterpret_cast<char*>(&record), sizeof record, offset);
  return record;
}

/// Turns the library's `DT_SONAME` entry into `DT_SYMBOLIC`. Without a soname it is never given to
/// another caller of `dlopen`, and a symbolic library prefers its own symbols to the program's.
void make_private(std::string& binary) {
  const auto header = elf_record<Elf64_Ehdr>(binary, 0);
  for (std::size_t i = 0; i < header.e_phnum; ++i) {
    const auto segment = elf_record<Elf64_Phdr>(binary, header.e_phoff + i * sizeof(Elf64_Phdr));
    if (segment.p_type != PT_DYNAMIC) continue;
    const Elf64_Dyn symbolic{DT_SYMBOLIC, {0}};
    for (std::size_t at = 0; at < segment.p_filesz; at += sizeof symbolic) {
      if (elf_record<Elf64_Dyn>(binary, segment.p_offset + at).d_tag == DT_SONAME)
        std::memcpy(&binary[segment.p_offset + at], &symbolic, sizeof symbolic);
    }
  }
}

}  // namespace

SharedLibrary::SharedLibrary(Vendor vendor, const std::vector<std::string>& names,
                             Precedence precedence) {
  std::vector<std::string> searched;
  std::vector<std::string> broken;
  const auto search = [&](const std::vector<std::string>& folders) {
    for (const std::string& folder : folders) {
      searched.push_back(folder.empty() ? "the loader's path" : folder);
      for (const std::string& name : names) {
        if (open(folder, name, precedence == Precedence::library ? RTLD_DEEPBIND : 0)) return true;
        const std::string reason = dlerror();
        if (!reason.starts_with(path_in(folder, name) + ": cannot open shared object file: No"))
          broken.push_back(text("{} ({})", path_in(folder, name), reason));
      }
    }
    return false;
  };
  if (search(split(setting(Setting::library_path).value_or(""), ':'))) return;
  for (const std::string& name : names) {
    if (open("", name, RTLD_NOLOAD)) return;
  }
  if (search(search_folders(vendor))) return;
  if (!broken.empty()) throw Unsupported(text("cannot load {}", join(broken, ", or ")));
  throw Unsupported(text("not found: tried {} in {}", join(names, ", "), join(searched, ", ")));
}

std::vector<SharedLibrary> SharedLibrary::loaded(std::string_view prefix) {
  std::vector<std::filesystem::path> paths;
  dl_iterate_phdr(
      [](dl_phdr_info* object, std::size_t /*size*/, void* list) {
        static_cast<decltype(paths)*>(list)->emplace_back(object->dlpi_name);
        return 0;
      },
      &paths);
  std::vector<SharedLibrary> libraries;
  for (const std::filesystem::path& path : paths) {
    SharedLibrary library;
    if (path.filename().string().starts_with(prefix) && library.open("", path, RTLD_NOLOAD))
      libraries.push_back(library);
  }
  return libraries;
}

bool SharedLibrary::is_loaded(const std::string& soname) {
  return SharedLibrary().open("", soname, RTLD_NOLOAD);
}

bool SharedLibrary::open(const std::string& folder, const std::string& name, int flags) {
  handle_ = dlopen(path_in(folder, name).c_str(), RTLD_NOW | RTLD_LOCAL | flags);
  if (handle_ == nullptr) return false;
  const link_map* map = nullptr;
  path_ = dlinfo(handle_, RTLD_DI_LINKMAP, &map) == 0 ? map->l_name : path_in(folder, name);
  name_ = name;
  return true;
}

// `dlmopen` would also load a second C library, which `fork` and thread exit would not know about.
SharedLibrary SharedLibrary::private_copy() const {
  std::string binary = read_file(path_);
  make_private(binary);
  SharedLibrary copy = *this;
  copy.handle_ = load_from_memory(binary, name_);
  return copy;
}

std::string SharedLibrary::real_name() const {
  std::error_code ignored;
  return std::filesystem::weakly_canonical(path_, ignored).filename();
}

bool SharedLibrary::has(const std::string& symbol) const {
  return dlsym(handle_, symbol.c_str()) != nullptr;
}

void* SharedLibrary::find(const std::string& symbol) const {
  void* address = dlsym(handle_, symbol.c_str());
  if (address == nullptr) throw Unsupported(text("{} lacks the symbol {}", path_, symbol));
  return address;
}

void* load_from_memory(const std::string& binary, const std::string& name) {
  const int descriptor = memfd_create(name.c_str(), MFD_CLOEXEC);
  if (descriptor < 0) throw Error(text("cannot load {}: {}.", name, error_text(errno)));
  File file(descriptor, name);
  file.write(binary);
  void* const handle = dlopen(unique_path(descriptor).c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle == nullptr) throw Error(text("cannot load {}: {}.", name, dlerror()));
  return handle;
}

}  // namespace weft::detail
