// The tools that wit/skill.wit declares. `tackroom skill build` writes build/skill.h from it.
// Every call has an instance of its own, so nothing needs to be freed.

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "skill.h"

__attribute__((format(printf, 1, 2))) static skill_string_t format(const char *pattern, ...) {
  va_list values;
  char *text = NULL;
  va_start(values, pattern);
  int length = vasprintf(&text, pattern, values);
  va_end(values);
  if (length < 0) abort();
  return (skill_string_t){(uint8_t *)text, (size_t)length};
}

bool exports_local_skill_tools_count_lines(skill_string_t *path, uint32_t *lines,
                                           skill_string_t *error) {
  skill_string_t name = format("/workspace/%.*s", (int)path->len, path->ptr);
  FILE *file = fopen((char *)name.ptr, "r");
  if (!file) {
    *error = format("%s: %s", name.ptr, strerror(errno));
    return false;
  }
  int last = '\n';
  *lines = 0;
  for (int next; (next = getc(file)) != EOF; last = next) *lines += last == '\n';
  fclose(file);
  return true;
}

static skill_string_t read_body(wasi_http_types_borrow_incoming_response_t response) {
  wasi_http_types_own_incoming_body_t body;
  wasi_http_types_own_input_stream_t stream;
  wasi_http_types_method_incoming_response_consume(response, &body);
  wasi_http_types_method_incoming_body_stream(wasi_http_types_borrow_incoming_body(body), &stream);

  char *text = NULL;
  size_t length = 0;
  FILE *sink = open_memstream(&text, &length);
  skill_list_u8_t chunk;
  wasi_io_streams_stream_error_t end;
  while (wasi_io_streams_method_input_stream_blocking_read(
      wasi_io_streams_borrow_input_stream(stream), 1 << 16, &chunk, &end)) {
    fwrite(chunk.ptr, 1, chunk.len, sink);
  }
  fclose(sink);
  return (skill_string_t){(uint8_t *)text, length};
}

// Returns the status, or 0 if there was no response.
static int https_get(const char *host, const char *path, const char *token, skill_string_t *body) {
  skill_string_t name = format("authorization"), bearer = format("Bearer %s", token);
  wasi_http_types_own_fields_t headers = wasi_http_types_constructor_fields();
  wasi_http_types_field_value_t value = {bearer.ptr, bearer.len};
  wasi_http_types_header_error_t rejected;
  wasi_http_types_method_fields_append(wasi_http_types_borrow_fields(headers), &name, &value,
                                       &rejected);

  skill_string_t authority = format("%s", host), target = format("%s", path);
  wasi_http_types_own_outgoing_request_t owned =
      wasi_http_types_constructor_outgoing_request(headers);
  wasi_http_types_borrow_outgoing_request_t request =
      wasi_http_types_borrow_outgoing_request(owned);
  wasi_http_types_method_outgoing_request_set_authority(request, &authority);
  wasi_http_types_method_outgoing_request_set_path_with_query(request, &target);

  wasi_http_outgoing_handler_own_future_incoming_response_t sent;
  wasi_http_outgoing_handler_error_code_t failure;
  if (!wasi_http_outgoing_handler_handle(owned, NULL, &sent, &failure)) return 0;
  wasi_http_types_borrow_future_incoming_response_t pending =
      wasi_http_types_borrow_future_incoming_response(sent);
  wasi_io_poll_method_pollable_block(wasi_io_poll_borrow_pollable(
      wasi_http_types_method_future_incoming_response_subscribe(pending)));

  wasi_http_types_result_result_own_incoming_response_error_code_void_t result;
  wasi_http_types_method_future_incoming_response_get(pending, &result);
  if (result.is_err || result.val.ok.is_err) return 0;
  wasi_http_types_borrow_incoming_response_t response =
      wasi_http_types_borrow_incoming_response(result.val.ok.val.ok);
  *body = read_body(response);
  return wasi_http_types_method_incoming_response_status(response);
}

bool exports_local_skill_tools_whoami(skill_string_t *account, skill_string_t *error) {
  const char *token = getenv("API_TOKEN");
  if (!token) {
    *error = format("the secret API_TOKEN is not set");
    return false;
  }
  int status = https_get("api.example.com", "/me", token, account);
  if (status == 200) return true;
  *error = status ? format("the API answered %d", status) : format("the request failed");
  return false;
}
