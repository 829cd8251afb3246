"""A saga for bulk actions, which touch every run of a workflow, and the console's other settings."""

from aws_cdk import App, Stack, Stage
from aws_cdk import aws_cognito as cognito
from parcels import gift, locker, parcel

from amends import SignIn, Workflows

app = App()
groups = SignIn(viewers="audit", operators="support")
Workflows(Stack(app, "Parcels"), "W", workflows=[parcel, locker, gift], console=groups)

# Synthesized as for AWS, and not deployed.
stage = Stage(app, "Aws")
stage.node.set_context("amends:local", "")
Workflows(Stack(stage, "Without"), "W", workflows=[parcel], console=False)
own = Stack(stage, "Own")
pool = cognito.UserPool.from_user_pool_arn(
    own, "Staff", "arn:aws:cognito-idp:eu-west-1:000000000000:userpool/eu-west-1_A"
)
sign_in = SignIn(user_pool=pool, domain="login.example.com/", providers=["Company"])
Workflows(own, "W", workflows=[parcel], console=sign_in, public_url="https://ops.example.com")
app.synth()
