// Declares what every norm has, for activations of [batch, channels, ...]. The includer opens the
// namespace, and defines:
//   IPUSIM_NORM(rest)   the full name, so that IPUSIM_NORM(alise) may be batchNormalise;
//   IPUSIM_PER_SAMPLE   whether each sample has statistics of its own.

inline poplar::Tensor IPUSIM_NORM(Whiten)(poplar::Graph &graph, const poplar::Tensor &x,
                                          const poplar::Tensor &mean,
                                          const poplar::Tensor &invStdDev, IPUSIM_STEP,
                                          IPUSIM_OPTIONS) {
    return poplar::detail::operate("norm.whiten", graph, x, mean, invStdDev, IPUSIM_PER_SAMPLE,
                                   program.ipusimWritable(), name, options);
}

// Returns the result, and the whitened input.
inline std::pair<poplar::Tensor, poplar::Tensor>
IPUSIM_NORM(alise)(poplar::Graph &graph, const poplar::Tensor &x, const poplar::Tensor &gamma,
                   const poplar::Tensor &beta, const poplar::Tensor &mean,
                   const poplar::Tensor &invStdDev, IPUSIM_STEP, IPUSIM_OPTIONS) {
    const auto whitened = IPUSIM_NORM(Whiten)(graph, x, mean, invStdDev, program, name, options);
    return {poplar::detail::operate("norm.scale", graph, whitened, gamma, beta,
                                    program.ipusimWritable(), name),
            whitened};
}

// Returns the gradients at gamma and at beta.
inline std::pair<poplar::Tensor, poplar::Tensor>
IPUSIM_NORM(ParamGradients)(poplar::Graph &graph, const poplar::Tensor &whitened,
                            const poplar::Tensor &gradient, IPUSIM_SUMMING) {
    return poplar::detail::operatePair("norm.paramGradients", graph, whitened, gradient,
                                       program.ipusimWritable(), name, options);
}

inline std::pair<poplar::Tensor, poplar::Tensor>
IPUSIM_NORM(ParamGradients)(poplar::Graph &graph, const poplar::Tensor &x,
                            const poplar::Tensor &gradient, const poplar::Tensor &mean,
                            const poplar::Tensor &invStdDev, IPUSIM_SUMMING) {
    const auto whitened = IPUSIM_NORM(Whiten)(graph, x, mean, invStdDev, program, name, options);
    return IPUSIM_NORM(ParamGradients)(graph, whitened, gradient, program, poplar::FLOAT, name);
}

// Returns the gradient at the input.
inline poplar::Tensor IPUSIM_NORM(Gradients)(poplar::Graph &graph, const poplar::Tensor &whitened,
                                             const poplar::Tensor &gradient,
                                             const poplar::Tensor &invStdDev,
                                             const poplar::Tensor &gamma, IPUSIM_SUMMING) {
    return poplar::detail::operate("norm.gradients", graph, whitened, gradient, invStdDev, gamma,
                                   IPUSIM_PER_SAMPLE, program.ipusimWritable(), name, options);
}

inline poplar::Tensor IPUSIM_NORM(Gradients)(poplar::Graph &graph, const poplar::Tensor &x,
                                             const poplar::Tensor &gradient,
                                             const poplar::Tensor &mean,
                                             const poplar::Tensor &invStdDev,
                                             const poplar::Tensor &gamma, IPUSIM_SUMMING) {
    const auto whitened = IPUSIM_NORM(Whiten)(graph, x, mean, invStdDev, program, name, options);
    return IPUSIM_NORM(Gradients)(graph, whitened, gradient, invStdDev, gamma, program,
                                  poplar::FLOAT, name, options);
}

// Adds the gradients times `scale`, which is therefore negative for descent.
inline void IPUSIM_NORM(ParamUpdate)(poplar::Graph &graph, const poplar::Tensor &gammaGradient,
                                     const poplar::Tensor &betaGradient,
                                     const poplar::detail::Operand &scale,
                                     const poplar::Tensor &gamma, const poplar::Tensor &beta,
                                     IPUSIM_STEP, IPUSIM_OPTIONS) {
    popops::scaledAddTo(graph, concat(gamma, beta), concat(gammaGradient, betaGradient), scale,
                        program, name, options);
}

#undef IPUSIM_NORM
#undef IPUSIM_PER_SAMPLE
