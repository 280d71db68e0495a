/*
 * Calls a method with one string, and prints the reply as JSON.
 *
 *     cc -o client client.c $(pkg-config --cflags --libs appkinetics)
 *     appkinetics app add --bundle-id com.example.client --exec ./client
 *     ./client com.example.echo com.example.echo say hello
 */
#include <appkinetics.h>
#include <stdio.h>

static int fail(ak_error *error) {
    fprintf(stderr, "client: %s\n", ak_error_message(error));
    ak_error_free(error);
    return 1;
}

int main(int argc, char **argv) {
    if (argc != 5) {
        fputs("usage: client APP SERVICE METHOD TEXT\n", stderr);
        return 2;
    }
    ak_error *error;
    ak_app *app = ak_authorize(NULL, &error);
    if (!app) return fail(error);

    ak_value *params = ak_value_new_dictionary();
    ak_value_set(params, "text", -1, ak_value_new_string(argv[4], -1));

    /* The call takes the parameters over, so only its result is left to free. */
    ak_value *reply = ak_call(app, argv[1], argv[2], NULL, argv[3], params, NULL, &error);
    ak_app_free(app);
    if (!reply) return fail(error);

    puts(ak_value_json(ak_value_get(reply, "params")));
    ak_value_free(reply);
    return 0;
}
