// Rewinds a kernel's tape, and hashes parts of it.
#include "kernel/tape.hpp"

#include "graph/key_writer.hpp"

namespace weft::detail {

KernelTape::Mark KernelTape::end() const {
  return {entries.size(), operands.size(), literals.size(), shapes.size(), formats.size()};
}

void KernelTape::rewind(const Mark& mark) {
  entries.resize(mark.entries);
  operands.resize(mark.operands);
  literals.truncate(mark.literals);
  shapes.resize(mark.shapes);
  formats.resize(mark.formats);
}

Hash KernelTape::structure_from(const Mark& mark) const {
  KeyWriter writer;
  writer.add_hash(hash_words(std::span(entries).subspan(mark.entries)));
  writer.add_hash(hash_words(std::span(operands).subspan(mark.operands)));
  for (const Shape& shape : std::span(shapes).subspan(mark.shapes)) writer.add_list(shape);
  for (const std::string& format : std::span(formats).subspan(mark.formats))
    writer.add_hash(hash_text(format));
  return writer.hash();
}

Hash KernelTape::literals_from(const Mark& mark) const {
  return hash_words(literals.words().subspan(literals.first_word(mark.literals)));
}

}  // namespace weft::detail
