#include "daemon/repository/graph_writer.h"

#include "proto/onnx_tensor.h"

enum { OPSET = 14 };

static void *new_message(GraphWriter *writer, const ProtobufCMessageDescriptor *type)
{
    void *message = arena_alloc(writer->arena, type->sizeof_message);
    type->message_init(message);
    return message;
}

const char *graph_writer_name(GraphWriter *writer, const char *hint)
{
    return arena_format(writer->arena, "%s#%d", hint, ++writer->name_count);
}

static Onnx__Shape *describe_shape(GraphWriter *writer, const Parameter *parameter, bool has_batch)
{
    Onnx__Shape *shape = new_message(writer, &onnx__shape__descriptor);
    shape->n_dims = (size_t)parameter->rank;
    shape->dims = NEW_ARRAY(writer->arena, Onnx__Dim *, parameter->rank);
    for (int axis = 0; axis < parameter->rank; axis++) {
        Onnx__Dim *dim = shape->dims[axis] = new_message(writer, &onnx__dim__descriptor);
        dim->value = parameter->shape[axis];
        dim->has_value = dim->value != ANY_SIZE;
        if (has_batch && axis == 0)
            dim->name = "batch";
    }
    return shape;
}

static Onnx__Value *describe(GraphWriter *writer, const Parameter *parameter, bool has_batch)
{
    Onnx__Value *value = new_message(writer, &onnx__value__descriptor);
    value->name = (char *)parameter->name;
    value->type = new_message(writer, &onnx__type__descriptor);
    Onnx__TensorType *type = value->type->tensor = new_message(writer, &onnx__tensor_type__descriptor);
    type->has_element_type = !parameter->any_type;
    type->element_type = onnx_element_code(parameter->type);
    type->shape = parameter->rank == ANY_RANK ? NULL : describe_shape(writer, parameter, has_batch);
    return value;
}

Onnx__Node *graph_writer_node(GraphWriter *writer, const char *operation, Names inputs, Names outputs)
{
    Onnx__Node *node = new_message(writer, &onnx__node__descriptor);
    node->op_type = (char *)operation;
    node->n_inputs = (size_t)inputs.count;
    node->inputs = arena_copy(writer->arena, inputs.items, node->n_inputs * sizeof(char *));
    node->n_outputs = (size_t)outputs.count;
    node->outputs = arena_copy(writer->arena, outputs.items, node->n_outputs * sizeof(char *));
    LIST_PUSH(writer->arena, writer->nodes, node);
    return node;
}

void graph_writer_input(GraphWriter *writer, const Parameter *parameter, bool has_batch)
{
    LIST_PUSH(writer->arena, writer->inputs, describe(writer, parameter, has_batch));
}

void graph_writer_output(GraphWriter *writer, const Parameter *parameter, bool has_batch, const char *value)
{
    const char *name = parameter->name;
    graph_writer_node(writer, "Identity", (Names){&value, .count = 1}, (Names){&name, .count = 1});
    LIST_PUSH(writer->arena, writer->outputs, describe(writer, parameter, has_batch));
}

static const char *add_integers(GraphWriter *writer, const int64_t *integers, int count)
{
    Onnx__Tensor *tensor = new_message(writer, &onnx__tensor__descriptor);
    tensor->name = (char *)graph_writer_name(writer, "sizes");
    tensor->has_element_type = true;
    tensor->element_type = onnx_element_code(DTYPE_I64);
    tensor->n_dims = 1;
    tensor->dims = arena_copy(writer->arena, &(int64_t){count}, sizeof(int64_t));
    tensor->n_int64_data = (size_t)count;
    tensor->int64_data = arena_copy(writer->arena, integers, (size_t)count * sizeof *integers);
    LIST_PUSH(writer->arena, writer->constants, tensor);
    return tensor->name;
}

/* `second` and `attribute` may be NULL. */
static const char *apply(GraphWriter *writer, const char *operation, const char *first, const char *second,
                         const char *attribute, int64_t integer)
{
    const char *inputs[] = {first, second}, *result = graph_writer_name(writer, operation);
    Onnx__Node *node = graph_writer_node(writer, operation, (Names){inputs, .count = second ? 2 : 1},
                                         (Names){&result, .count = 1});
    if (!attribute)
        return result;
    Onnx__Attribute *given = new_message(writer, &onnx__attribute__descriptor);
    given->name = (char *)attribute;
    given->has_kind = given->has_integer = true;
    given->kind = ONNX__ATTRIBUTE__KIND__INT;
    given->integer = integer;
    node->n_attributes = 1;
    node->attributes = arena_copy(writer->arena, &given, sizeof(Onnx__Attribute *));
    return result;
}

/* Each size is picked from a list of the fixed ones, followed by the value's own. */
const char *graph_writer_reshape(GraphWriter *writer, const char *value, const Parameter *from,
                                 const Parameter *to)
{
    int64_t sizes[MAX_RANK] = {0}, picks[MAX_RANK] = {0};
    bool is_fixed = true;
    for (int axis = to->rank - 1, source = from->rank; axis >= 0; axis--) {
        bool is_open = to->shape[axis] == ANY_SIZE;
        while (is_open && --source >= 0 && from->shape[source] != ANY_SIZE)
            continue;
        sizes[axis] = is_open ? 1 : to->shape[axis];
        picks[axis] = is_open && source >= 0 ? to->rank + source : axis;
        is_fixed &= picks[axis] == axis;
    }
    const char *shape = add_integers(writer, sizes, to->rank);
    if (!is_fixed) {
        shape = apply(writer, "Concat", shape, apply(writer, "Shape", value, NULL, NULL, 0), "axis", 0);
        shape = apply(writer, "Gather", shape, add_integers(writer, picks, to->rank), NULL, 0);
    }
    return apply(writer, "Reshape", value, shape, "allowzero", 1);
}

Bytes graph_writer_finish(GraphWriter *writer)
{
    Onnx__Graph graph = ONNX__GRAPH__INIT;
    graph.nodes = writer->nodes.items;
    graph.n_nodes = (size_t)writer->nodes.count;
    graph.initializers = writer->constants.items;
    graph.n_initializers = (size_t)writer->constants.count;
    graph.inputs = writer->inputs.items;
    graph.n_inputs = (size_t)writer->inputs.count;
    graph.outputs = writer->outputs.items;
    graph.n_outputs = (size_t)writer->outputs.count;
    Onnx__Opset opset = ONNX__OPSET__INIT;
    opset.has_version = true;
    opset.version = OPSET;
    Onnx__Model model = ONNX__MODEL__INIT;
    model.graph = &graph;
    model.n_opsets = 1;
    model.opsets = (Onnx__Opset *[]){&opset};
    uint8_t *bytes = arena_alloc(writer->arena, onnx__model__get_packed_size(&model));
    return (Bytes){bytes, onnx__model__pack(&model, bytes)};
}
