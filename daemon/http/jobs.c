/* Keeps the conversion of large messages off the loop. */
#include "daemon/http/request.h"
#include "daemon/thread_pool.h"

void request_wake(HttpRequest *request)
{
    if (!request->is_suspended || request->job)
        return;
    request->is_suspended = false;
    watch_end(&request->hangup);
    MHD_resume_connection(request->connection->handle);
    server_run_soon(request->connection->server);
}

static void start_jobs(HttpServer *server);

static void run_job(uv_work_t *work)
{
    HttpRequest *request = work->data;
    request->job(request);
}

static void on_job_done(uv_work_t *work, int status)
{
    (void)status;
    HttpRequest *request = work->data;
    HttpServer *server = request->connection->server;
    server->running_jobs--;
    request->job = NULL;
    (request->is_abandoned ? request_wake : request->after_job)(request);
    start_jobs(server);
}

static void start_jobs(HttpServer *server)
{
    while (server->running_jobs < THREADS_FOR_JSON && !TAILQ_EMPTY(&server->jobs)) {
        HttpRequest *request = TAILQ_FIRST(&server->jobs);
        TAILQ_REMOVE(&server->jobs, request, link);
        if (request->is_abandoned) {
            request->job = NULL;
            request_wake(request);
            continue;
        }
        server->running_jobs++;
        request->work.data = request;
        uv_queue_work(server->loop, &request->work, run_job, on_job_done);
    }
}

void request_perform(HttpRequest *request, bool is_small, RequestStep *job, RequestStep *after_job)
{
    if (is_small) {
        job(request);
        after_job(request);
        return;
    }
    request->job = job;
    request->after_job = after_job;
    TAILQ_INSERT_TAIL(&request->connection->server->jobs, request, link);
    start_jobs(request->connection->server);
}
