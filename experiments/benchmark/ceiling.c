/* Fixed share on 0/1 losses, vectorised by hand across cells: a ceiling for the grid workload.
 * It has no generator, oracle or checkpoints. The weights of one vector of cells stay in L1, and a
 * round is one pass over them: it shares the last round's scores out as it reads them. */

#ifdef __AVX512F__
#define WIDTH 16
#else
#define WIDTH 8
#endif
#define VECTORS 2 /* independent chains, to hide the latency of the sums and the division */
#define MOST_EXPERTS 64
typedef float vector __attribute__((vector_size(4 * WIDTH), aligned(4)));

/* losses [rounds, experts]; factors = exp(-beta), alphas and totals [cells], a multiple of 32. */
void fixed_share(int rounds, int experts, int cells, const unsigned char *losses,
                 const float *factors, const float *alphas, float *totals) {
  const vector zero = {0}, one = zero + 1;
  for (int cell = 0; cell < cells; cell += WIDTH * VECTORS) {
    const vector *factor = (const vector *)(factors + cell);
    const vector *alpha = (const vector *)(alphas + cell);
    vector scores[MOST_EXPERTS][VECTORS], multiplier[2][VECTORS];
    vector scale[VECTORS], share[VECTORS], total[VECTORS];
    for (int v = 0; v < VECTORS; v++) {
      multiplier[0][v] = one, multiplier[1][v] = factor[v];
      scale[v] = (1 - alpha[v]) / (float)experts, share[v] = alpha[v] / (float)experts;
      total[v] = zero;
      for (int i = 0; i < experts; i++) scores[i][v] = one;
    }
    for (const unsigned char *row = losses; row < losses + (long)rounds * experts; row += experts) {
      vector sum[VECTORS] = {0}, paid[VECTORS] = {0};
      for (int i = 0; i < experts; i++) {
        for (int v = 0; v < VECTORS; v++) {
          vector weight = scores[i][v] * scale[v] + share[v];
          paid[v] += weight * (float)row[i];
          sum[v] += scores[i][v] = weight * multiplier[row[i]][v];
        }
      }
      for (int v = 0; v < VECTORS; v++) total[v] += paid[v], scale[v] = (1 - alpha[v]) / sum[v];
    }
    for (int v = 0; v < VECTORS; v++) ((vector *)(totals + cell))[v] = total[v];
  }
}
