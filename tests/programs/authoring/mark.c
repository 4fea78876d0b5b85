/* The least that starts a plugin: one ROCTx call, with no GPU runtime to wait for. */
void roctxMarkA(const char *message);

int main(void) {
    roctxMarkA("hello");
    return 0;
}
