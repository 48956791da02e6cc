// Calls LLVM's C interface, in which each object is an opaque pointer.
#include "llvm.hpp"

#include <dlfcn.h>

#include <memory>
#include <stdexcept>

#include "../stand_in.hpp"

namespace stand_in {
namespace {

void* open_llvm() {
  void* library = dlopen(variable("HIP_STAND_IN_LLVM"), RTLD_NOW);
  if (library == nullptr) breach(__FILE__, __LINE__, dlerror());
  for (const std::string target : {"AMDGPU", "X86"}) {
    for (const char* part : {"TargetInfo", "Target", "TargetMC", "AsmPrinter", "AsmParser"})
      reinterpret_cast<void (*)()>(dlsym(library, ("LLVMInitialize" + target + part).c_str()))();
  }
  return library;
}

void* llvm_symbol(const std::string& name) {
  static void* const library = open_llvm();
  void* symbol = dlsym(library, ("LLVM" + name).c_str());
  if (symbol == nullptr) breach(__FILE__, __LINE__, dlerror());
  return symbol;
}

/// Calls the function whose name is `LLVM` and then `name`.
template <class Result = void*, class... Arguments>
Result llvm(const char* name, Arguments... arguments) {
  return reinterpret_cast<Result (*)(Arguments...)>(llvm_symbol(name))(arguments...);
}

using Owned = std::unique_ptr<void, void (*)(void*)>;

Owned owned(void* object, const char* disposer) {
  return {object, reinterpret_cast<void (*)(void*)>(llvm_symbol(disposer))};
}

std::string take_message(char* message) {
  return static_cast<const char*>(owned(message, "DisposeMessage").get());
}

/// The context owns the result. It takes bitcode or text.
void* parse(void* context, const std::string& bytes) {
  void* buffer =
      llvm("CreateMemoryBufferWithMemoryRangeCopy", bytes.data(), bytes.size(), "kernel");
  void* module = nullptr;
  char* message = nullptr;
  if (llvm<int>("ParseIRInContext", context, buffer, &module, &message) != 0)
    throw std::runtime_error(take_message(message));
  return module;
}

Owned target_machine(const char* triple, const std::string& processor, const std::string& features,
                     int level) {
  constexpr int position_independent = 2, default_code_model = 0;
  void* target = nullptr;
  char* message = nullptr;
  REQUIRE(llvm<int>("GetTargetFromTriple", triple, &target, &message) == 0);
  return owned(llvm("CreateTargetMachine", target, triple, processor.c_str(), features.c_str(),
                    level, position_independent, default_code_model),
               "DisposeTargetMachine");
}

}  // namespace

std::string optimise(const std::string& bitcode) {
  const Owned context = owned(llvm("ContextCreate"), "ContextDispose");
  void* module = parse(context.get(), bitcode);
  // Each function names its own processor.
  const Owned machine = target_machine(llvm<const char*>("GetTarget", module), "", "", 3);
  const Owned options = owned(llvm("CreatePassBuilderOptions"), "DisposePassBuilderOptions");
  llvm<void>("PassBuilderOptionsSetSLPVectorization", options.get(), 1);  // as Clang does
  REQUIRE(llvm("RunPasses", module, "default<O3>", machine.get(), options.get()) == nullptr);
  return take_message(llvm<char*>("PrintModuleToString", module));
}

std::string compile_for_host(const std::string& text) {
  constexpr int return_status = 2, object_file = 1;
  constexpr const char* triple = "x86_64-linux-gnu";
  const Owned context = owned(llvm("ContextCreate"), "ContextDispose");
  void* module = parse(context.get(), text);
  llvm<void>("SetTarget", module, triple);
  const Owned machine = target_machine(triple, take_message(llvm<char*>("GetHostCPUName")),
                                       take_message(llvm<char*>("GetHostCPUFeatures")), 1);
  char* message = nullptr;
  const bool is_broken = llvm<int>("VerifyModule", module, return_status, &message) != 0;
  if (const std::string fault = take_message(message); is_broken) throw std::runtime_error(fault);
  void* buffer = nullptr;
  if (llvm<int>("TargetMachineEmitToMemoryBuffer", machine.get(), module, object_file, &message,
                &buffer) != 0)
    throw std::runtime_error(take_message(message));
  const Owned object = owned(buffer, "DisposeMemoryBuffer");
  return {llvm<const char*>("GetBufferStart", buffer), llvm<std::size_t>("GetBufferSize", buffer)};
}

}  // namespace stand_in
