"""A whole generation on CartPole: 256 members with two hidden layers play 500 steps each."""

from jobs import Job

POPULATION, LENGTH = 256, 500


def ours(width: int, episodes: int) -> Job:
    """The generation of `tfa-ext evolve tf/CartPole --length 500`."""
    from tfa_ext import environments, training
    from tfa_ext.training.evolution import Evolver

    settings = training.EvolveSettings(
        "tf/CartPole", POPULATION, (width, width), episodes=episodes, length=LENGTH
    )
    env = environments.load(settings.env)
    evolver = Evolver(settings.new_population(env.time_step_spec(), env.action_spec()), settings, 1)

    def job() -> int:
        before = evolver.steps
        evolver.advance()
        return evolver.steps - before

    return job


def evosax(width: int, episodes: int) -> Job:
    """`SimpleGA` and `GymnaxProblem`, with ask, evaluation and tell under one `jit`."""
    import jax
    from evosax.algorithms import SimpleGA
    from evosax.problems import GymnaxProblem
    from flax import linen

    class Actor(linen.Module):
        @linen.compact
        def __call__(self, observation: jax.Array, key: jax.Array) -> jax.Array:
            hidden = linen.relu(linen.Dense(width)(linen.relu(linen.Dense(width)(observation))))
            return linen.Dense(2)(hidden).argmax()

    problem = GymnaxProblem("CartPole-v1", Actor(), LENGTH, episodes)
    key = jax.random.key(0)
    algorithm = SimpleGA(POPULATION, problem.sample(key))
    params, members = (
        algorithm.default_params,
        jax.vmap(problem.sample)(jax.random.split(key, POPULATION)),
    )
    carried = [
        algorithm.init(key, members, jax.numpy.zeros(POPULATION), params),
        problem.init(key),
        key,
    ]

    @jax.jit
    def generation(state: object, problem_state: object, key: jax.Array) -> list:
        key, ask, play, tell = jax.random.split(key, 4)
        members, state = algorithm.ask(ask, state, params)
        fitness, problem_state, _ = problem.eval(play, members, problem_state)
        return [algorithm.tell(tell, members, -fitness, state, params)[0], problem_state, key]

    def job() -> int:
        carried[:] = jax.block_until_ready(generation(*carried))
        return POPULATION * episodes * LENGTH

    return job
