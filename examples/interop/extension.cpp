// A Python extension that takes and gives the tensors of NumPy, PyTorch, CuPy or JAX with no copy.
//
//   import weft_example
//   weft_example.clip_negatives(x)                   # in place
//   y = torch.from_dlpack(weft_example.smoothed(x))
#define Py_LIMITED_API 0x030a0000
#include <Python.h>

#include <weft/dlpack.hpp>
#include <weft/weft.hpp>

namespace {

using namespace weft;
using Object = std::unique_ptr<PyObject, decltype(&Py_DecRef)>;

/// A capsule's name says which of DLPack's two tensor types it holds, until a consumer renames it.
template <class Managed>
Managed* content_of(PyObject* capsule) {
  const char* name = std::is_same_v<Managed, DLManagedTensor> ? "dltensor" : "dltensor_versioned";
  return PyCapsule_IsValid(capsule, name) == 0
             ? nullptr
             : static_cast<Managed*>(PyCapsule_GetPointer(capsule, name));
}

Object owned(PyObject* object) {
  if (object == nullptr) throw Error("Python raised an exception");
  return {object, Py_DecRef};
}

template <class Action>
PyObject* guarded(const Action& action) {
  try {
    return action();
  } catch (const std::exception& error) {
    if (PyErr_Occurred() == nullptr) PyErr_SetString(PyExc_ValueError, error.what());
    return nullptr;
  }
}

bool is_gpu(DLDevice device) {
  return device.device_type == kDLCUDA || device.device_type == kDLROCM;
}

/// Passes Weft's stream to the producer, which makes that stream wait for its own work.
template <class T>
View<T> view_of(PyObject* tensor) {
  int kind = 0, number = 0;
  const Object name = owned(PyObject_CallMethod(tensor, "__dlpack_device__", nullptr));
  if (PyArg_ParseTuple(name.get(), "ii", &kind, &number) == 0) owned(nullptr);
  const DLDevice device{static_cast<DLDeviceType>(kind), number};
  PyObject* stream = is_gpu(device)
                         ? PyLong_FromVoidPtr(current_stream(dlpack_place(device).device).native())
                         : Py_NewRef(Py_None);
  const Object options =
      owned(Py_BuildValue("{s:N,s:(ii)}", "stream", stream, "max_version", 1, 0));
  const Object method = owned(PyObject_GetAttrString(tensor, "__dlpack__"));
  const Object capsule =
      owned(PyObject_Call(method.get(), owned(PyTuple_New(0)).get(), options.get()));
  auto* newer = content_of<DLManagedTensorVersioned>(capsule.get());
  View<T> view = newer != nullptr ? from_dlpack<T>(newer)
                                  : from_dlpack<T>(content_of<DLManagedTensor>(capsule.get()));
  PyCapsule_SetName(capsule.get(), newer != nullptr ? "used_dltensor_versioned" : "used_dltensor");
  return view;
}

/// The object that `smoothed` returns, for a consumer's `from_dlpack`.
struct Result {
  PyObject head;
  Array<float>* array;
};
PyObject* result_type = nullptr;

Array<float>& array_of(PyObject* result) { return *reinterpret_cast<Result*>(result)->array; }

void destroy_result(PyObject* result) {
  delete &array_of(result);
  PyObject_Free(result);
  Py_DecRef(result_type);
}

PyObject* device_of_result(PyObject* result, PyObject* /*nothing*/) {
  const DLDevice device = dlpack_device(array_of(result).place());
  return Py_BuildValue("ii", static_cast<int>(device.device_type), device.device_id);
}

template <class Managed>
void destroy_capsule(PyObject* capsule) {
  if (auto* unused = content_of<Managed>(capsule)) unused->deleter(unused);
}

/// `stream` is the consumer's, or none.
template <class... Consumer>
PyObject* capsule_of(const View<float>& x, bool has_version, const Consumer&... stream) {
  return has_version
             ? PyCapsule_New(to_dlpack_versioned(x, stream...), "dltensor_versioned",
                             destroy_capsule<DLManagedTensorVersioned>)
             : PyCapsule_New(to_dlpack(x, stream...), "dltensor", destroy_capsule<DLManagedTensor>);
}

PyObject* lend_result(PyObject* result, PyObject* arguments, PyObject* options) {
  return guarded([&]() -> PyObject* {
    const char* names[] = {"stream", "max_version", "dl_device", "copy", nullptr};
    PyObject *stream = Py_None, *version = Py_None, *device = Py_None, *copies = Py_None;
    if (PyArg_ParseTupleAndKeywords(arguments, options, "|$OOOO", const_cast<char**>(names),
                                    &stream, &version, &device, &copies) == 0)
      return nullptr;
    if (device != Py_None &&
        PyObject_RichCompareBool(device, owned(device_of_result(result, nullptr)).get(), Py_EQ) !=
            1)
      return PyErr_Format(PyExc_BufferError, "the result is not on the device %R", device);
    const View<float> x = copies == Py_True ? View<float>(Array<float>(array_of(result)))
                                            : View<float>(array_of(result));
    const bool has_version =
        version != Py_None && PyLong_AsLong(owned(PySequence_GetItem(version, 0)).get()) >= 1;
    if (stream == Py_None || PyLong_AsLongLong(stream) == -1) return capsule_of(x, has_version);
    return capsule_of(x, has_version, Stream::adopt(x.place().device, PyLong_AsVoidPtr(stream)));
  });
}

PyObject* clip_negatives(PyObject* /*module*/, PyObject* tensor) {
  return guarded([&] {
    View<float> x = view_of<float>(tensor);
    x = maximum(x, 0);
    return Py_NewRef(Py_None);
  });
}

PyObject* smoothed(PyObject* /*module*/, PyObject* tensor) {
  return guarded([&] {
    const View<const float> x = view_of<const float>(tensor);
    auto array = std::make_unique<Array<float>>((roll(x, 1, -1) + 2 * x + roll(x, -1, -1)) / 4);
    Object result = owned(PyType_GenericAlloc(reinterpret_cast<PyTypeObject*>(result_type), 0));
    reinterpret_cast<Result*>(result.get())->array = array.release();
    return result.release();
  });
}

}  // namespace

PyMODINIT_FUNC PyInit_weft_example() {  // NOLINT(readability-identifier-naming)
  const auto lend = reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(lend_result));
  static PyMethodDef methods[] = {{"__dlpack__", lend, METH_VARARGS | METH_KEYWORDS, nullptr},
                                  {"__dlpack_device__", device_of_result, METH_NOARGS, nullptr},
                                  {}};
  static PyType_Slot slots[] = {
      {Py_tp_methods, methods}, {Py_tp_dealloc, reinterpret_cast<void*>(destroy_result)}, {}};
  static PyType_Spec spec{"weft_example.Result", sizeof(Result), 0,
                          Py_TPFLAGS_DISALLOW_INSTANTIATION, slots};
  static PyMethodDef functions[] = {{"clip_negatives", clip_negatives, METH_O, nullptr},
                                    {"smoothed", smoothed, METH_O, nullptr},
                                    {}};
  static PyModuleDef module{
      PyModuleDef_HEAD_INIT, "weft_example", nullptr, -1, functions, {}, {}, {}, {}};
  result_type = PyType_FromSpec(&spec);
  return result_type == nullptr ? nullptr : PyModule_Create(&module);
}
