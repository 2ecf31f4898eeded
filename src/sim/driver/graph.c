/* Graphs. A captured graph and an executable one are both a list of work, replayed in order. */
#include "driver.h"

#include <stdlib.h>
#include <string.h>

CUresult graph_append(Graph *graph, const Work *work)
{
    size_t bytes = work->kind == LAUNCH ? work->size : 0;
    uint8_t *parameters = malloc(bytes + 1);
    Work *step = parameters ? TRY_PUSH(graph->steps) : NULL;
    if (!step) {
        free(parameters);
        return out_of_memory();
    }
    if (bytes)
        memcpy(parameters, work->launch.parameters, bytes);
    *step = *work;
    step->launch.parameters = parameters;
    return CUDA_SUCCESS;
}

void graph_clear(Graph *graph)
{
    for (size_t i = 0; i < graph->steps.count; i++)
        free(graph->steps.items[i].launch.parameters);
    free(graph->steps.items);
    *graph = (Graph){0};
}

static CUresult destroy(Graph *graph, HandleKind kind)
{
    TRY(handle_check(graph, kind));
    graph_clear(graph);
    return handle_free(graph, kind);
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec *executable, CUgraph graph,
                                     unsigned long long flags UNUSED)
{
    TRY(enter(NEEDS_CONTEXT));
    REQUIRE_POINTER(executable);
    TRY(handle_check(graph, GRAPH));
    Graph *copy = handle_new(EXECUTABLE, sizeof *copy);
    if (!copy)
        return out_of_memory();
    for (size_t i = 0; i < graph->steps.count; i++) {
        if (graph_append(copy, &graph->steps.items[i])) {
            destroy(copy, EXECUTABLE);
            return out_of_memory();
        }
    }
    *executable = copy;
    return CUDA_SUCCESS;
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream)
{
    TRY(enter(NEEDS_CONTEXT));
    TRY(handle_check(executable, EXECUTABLE));
    for (size_t i = 0; i < executable->steps.count; i++) {
        const Work *step = &executable->steps.items[i];
        if (step->kind == LAUNCH &&
            (handle_check(step->function, FUNCTION) || step->function->id != step->function_id))
            return FAIL(CUDA_ERROR_INVALID_HANDLE,
                        "the module of the graph's step %zu has been unloaded", i);
        TRY(stream_submit(stream, step));
    }
    return CUDA_SUCCESS;
}

CUresult cuGraphExecDestroy(CUgraphExec executable)
{
    TRY(enter(NEEDS_INIT));
    return destroy(executable, EXECUTABLE);
}

CUresult cuGraphDestroy(CUgraph graph)
{
    TRY(enter(NEEDS_INIT));
    return destroy(graph, GRAPH);
}
