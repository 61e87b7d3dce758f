from tests.scopes.nosy import nosy, pry


async def test_a_model_that_pries_learns_and_changes_nothing(hosted):
    await pry(*await hosted(nosy))
