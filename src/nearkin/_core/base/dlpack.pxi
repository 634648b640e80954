# The start of the structs that a DLPack capsule holds, as far as the type of the values.
from cpython.pycapsule cimport PyCapsule_GetPointer, PyCapsule_IsValid

cdef enum:  # DLPack's codes for types
    DLPACK_UNSIGNED = 1
    DLPACK_BFLOAT = 4

cdef struct DLTensor:
    void* data
    int32_t device_type, device_id, ndim
    uint8_t type_code, type_bits

cdef struct DLManagedTensorVersioned:
    uint32_t major, minor
    void* manager
    void* deleter
    uint64_t flags
    DLTensor tensor


def relabel_bfloat16(capsule):
    """If an unconsumed capsule holds bfloat16 values, label them uint16 and return True."""
    cdef DLManagedTensorVersioned* versioned
    cdef DLTensor* tensor = NULL
    if PyCapsule_IsValid(capsule, "dltensor"):
        tensor = <DLTensor*>PyCapsule_GetPointer(capsule, "dltensor")
    elif PyCapsule_IsValid(capsule, "dltensor_versioned"):
        versioned = <DLManagedTensorVersioned*>PyCapsule_GetPointer(capsule, "dltensor_versioned")
        if versioned.major == 1:  # another may be laid out differently
            tensor = &versioned.tensor
    if tensor == NULL or tensor.type_code != DLPACK_BFLOAT or tensor.type_bits != 16:
        return False
    tensor.type_code = DLPACK_UNSIGNED
    return True
